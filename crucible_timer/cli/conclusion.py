"""How `check` and `compare` end."""

from collections.abc import Collection
from pathlib import Path

from crucible_timer.config import parse_gates
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.verdicts import Exit, Verdicts, exit_code
from crucible_timer.present import terminal
from crucible_timer.present.findings import findings_of
from crucible_timer.present.text import printable, show
from crucible_timer.present.words import lost_benchmarks
from crucible_timer.store.verdicts import write_verdicts


def gates_given(fail_on: str | None) -> tuple[str, ...]:
    names = [name.strip() for name in (fail_on or "").split(",")]
    return () if fail_on is None else parse_gates(names, "--fail-on")


def conclude(
    verdicts: Verdicts, json_file: Path | None, fail_on: Collection[str], whole_table: bool
) -> Exit:
    lines, findings = terminal.describe(verdicts, whole_table), findings_of(verdicts.cases)
    status = Exit.INTERRUPTED if verdicts.unfinished else exit_code(verdicts.cases, fail_on)
    if status is Exit.NOTHING_SLOWER and _has_no_base(verdicts):
        status = Exit.FAILED
        lines.append("No case runs in the base's environment")
    if status is Exit.NOTHING_SLOWER and (lost := lost_benchmarks(verdicts.cases, printable)):
        status = Exit.NOTHING_MEASURED
        lines.append(f"This does not pass, as {lost}")
    if status is Exit.NOTHING_SLOWER and exit_code(verdicts.cases, ["all"]) is Exit.SLOWER:
        lines.append(f"This passes, as it fails only on {', '.join(fail_on)}; see --fail-on")
    show(lines)  # first, so that a bad path cannot lose it
    if json_file:
        write_verdicts(json_file, verdicts, findings)
    return status


def _has_no_base(verdicts: Verdicts) -> bool:
    """A head may fix a broken commit, but here only the environment can be at fault."""
    reasons = {case.reason for case in verdicts.cases if case.verdict is not Verdict.SKIPPED}
    is_one_commit = verdicts.environments and verdicts.environments.one_commit
    return bool(is_one_commit) and reasons == {Reason.BASE_FAILED}
