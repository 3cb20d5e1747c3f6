"""The causes of whatever changed in one case: its time, its other costs, or both."""

from collections.abc import Mapping

from crucible_timer.causes import find_causes
from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.result import CALL_TIME
from crucible_timer.model.verdicts import Cause, CostVerdict, JudgedPair
from crucible_timer.phrases import some_of
from crucible_timer.timing.sampling.gpu_case import HOST_TIME

_HOSTS_KINDS = ("host", "sync", "recompile")


def causes_of(pair: JudgedPair, costs: Mapping[str, CostVerdict]) -> tuple[list[Cause], str]:
    """The causes of what changed in a case, and a text that says why if there is none."""
    base, head, judgement = pair
    changed = {name: cost for name, cost in costs.items() if cost.verdict in ("worse", "better")}
    if not (judgement.verdict.is_change or changed):
        return [], ""
    if not (base and base.profile and head and head.profile and head.facts):
        return [], ""
    old, new, host = base.profile, head.profile, changed.get("host_time")
    is_timed_on_host = not (new.record or new.why_no_record)
    includes_host = is_timed_on_host or any(n.code == HOST_TIME.code for n in head.facts.notes)
    if judgement.verdict.is_change:
        added_s = (head.value or 0.0) - (base.value or 0.0)
        causes = find_causes(old, new, added_s, on_host=includes_host)
    else:
        added_s = 0.0 if any(cost.verdict == "worse" for cost in changed.values()) else -SMALLEST
        causes = (
            find_causes(old, new, added_s, on_host=False) if changed.keys() - {"host_time"} else []
        )
    # By itself, a host cause would pass for the cause of a change in the GPU's time.
    # Where the kernels' time leads, the host's time is mostly spent waiting for them.
    host = None if CALL_TIME.name in costs else host
    if host and (causes or includes_host or not judgement.verdict.is_change):
        on_host = find_causes(old, new, host.head - host.base, on_host=True)[:1]
        on_host = [cause for cause in on_host if cause.kind in _HOSTS_KINDS]
        others = [cause for cause in causes if cause.text not in {one.text for one in on_host}]
        leads = not judgement.verdict.is_change or (on_host and causes and causes[0] not in others)
        causes = [*on_host, *others] if leads else [*others, *on_host]
    if judgement.verdict.is_change:  # a function that waits for a slower kernel takes longer too
        causes.sort(key=lambda cause: cause.kind == "host")
    if why := new.why_no_record or old.why_no_record:
        return causes, f"causes on the GPU are unavailable: {why}"
    if old.record and new.record and old.record.same_work(new.record):
        return causes, "it asks the GPU for exactly the same work"
    if causes:
        return causes, ""
    if gaps := [gap for one in (old, new) if one.record for gap in one.record.gaps]:
        return [], f"no cause was seen; the records leave out {some_of([*dict.fromkeys(gaps)])}"
    if is_timed_on_host:
        return [], "no cause was seen; no one Python function accounts for the change"
    return [], "no cause was seen; its launches differ in nothing that is known to take time"
