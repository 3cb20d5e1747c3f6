"""The proofs that a history has stored for the steps between two commits."""

import contextlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.git import commits_between
from crucible_timer.model.case import cost_name
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.result import KERNEL_TIME
from crucible_timer.model.verdicts import CostVerdict, JudgedPair
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.history.proved import Proof, proved_along
from crucible_timer.store.confirmations import confirmations_in_force
from crucible_timer.store.runs import Run

_Series = tuple[str, str | None]  # the name of a case or of its cost, and the benchmark's version


class StoredProofs:
    """A change that was shown side by side outweighs two results that cannot settle it."""

    def __init__(self, repo: Path, base: Run, head: Run) -> None:
        self._proofs: dict[_Series, list[Proof]] = defaultdict(list)
        for one in confirmations_in_force(head.path.parent).values():
            if one.env == head.env_name and (step := one.decision) and step.verdict.is_change:
                self._proofs[one.case, one.version].append((one.before, one.after, step))
        way = _way(repo, base.commit, head.commit) if self._proofs else []
        self._places = {commit: place for place, commit in enumerate(way)}

    def settle(self, case: str, pair: JudgedPair, cost: str | None) -> JudgedPair:
        """The pair of the case's times, or of that cost's, with a proof's verdict if it has one."""
        _, head, stored = pair
        if not head or stored.verdict not in (Verdict.INCONCLUSIVE, Verdict.SAME):
            return pair
        proofs = self._proofs[cost_name(case, cost) if cost else case, head.version]
        return pair._replace(judgement=proved_along(proofs, self._places, stored.ratio) or stored)

    def of_costs(self, case: str, pair: JudgedPair) -> dict[str, CostVerdict]:
        """The costs that only a proof shows to have changed. The kernels' time is settled apart."""
        base, head, _ = pair
        if not (base and head):
            return {}
        names = {cost.kind.name for cost in head.costs} - {KERNEL_TIME.name}
        proofs = {name: self._proofs[cost_name(case, name), head.version] for name in names}
        proved = {}
        # Only those with a proof, since each takes a bootstrap.
        head = replace(head, costs=[one for one in head.costs if proofs.get(one.kind.name)])
        for name, cost in judge_costs(base, head, paired=False).items():
            is_open = cost.verdict == "inconclusive"
            if is_open and (proof := proved_along(proofs[name], self._places, cost.ratio)):
                proved[name] = replace(
                    cost,
                    verdict="worse" if proof.verdict is Verdict.SLOWER else "better",
                    ratio=proof.ratio,
                    ratio_ci=proof.ratio_ci,
                )
        return proved


def _way(repo: Path, base: str, head: str) -> list[str]:
    """The commits from the base to the head, or only those two where git knows of no such line."""
    for older, newer, stride in ((base, head, 1), (head, base, -1)):
        with contextlib.suppress(CrucibleError):
            return commits_between(repo, older, newer)[::stride]
    return [base, head]
