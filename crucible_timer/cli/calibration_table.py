"""A calibration as a table, the least sensitive case first."""

from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import Exit, is_marked, worst_first
from crucible_timer.phrases import format_bound, format_seconds
from crucible_timer.present import text
from crucible_timer.present.labels import labelled
from crucible_timer.present.terminal import label_remarks, left_out_note, shared_note, table
from crucible_timer.stats.exit_codes import exit_code
from crucible_timer.workflows.calibrate import Calibration

_HEADER = ("time", "noise", "smallest change", "false alarms", "inconclusive", "case")


def describe(calibration: Calibration) -> tuple[list[str], Exit]:
    rows, judged, unjudged = [], [], []
    latest = labelled([case.checks[-1] for case in calibration.cases])
    for case, last in zip(calibration.cases, latest, strict=True):
        if last.ratio is None or not (case.sensitivity and case.value_s):
            unjudged.append(last)
            continue
        judged.append(last)
        verdicts = [check.verdict for check in case.checks]
        cells = (
            format_seconds(case.value_s),
            f"{case.sensitivity.noise:.2%}",
            format_bound(case.sensitivity.smallest_change),
            f"{sum(map(is_marked, case.checks))} of {len(verdicts)}",
            f"{verdicts.count(Verdict.INCONCLUSIVE)} of {len(verdicts)}",
            last.title,
        )
        rows.append((case.sensitivity.smallest_change, cells))

    lines = shared_note(latest)
    if rows:
        lines += text.aligned([_HEADER, *(cells for _, cells in sorted(rows, reverse=True))])
        lines += label_remarks(judged)
        lines += [
            "",
            "Noise is the standard deviation between rounds. The smallest change is the slowdown",
            "that a check finds at least 19 times in 20. More `rounds` bring it down towards",
            "`min_effect`.",
            "",
        ]
    lines += table(worst_first(unjudged)) + left_out_note(calibration.left_out)
    checks = [check for case in calibration.cases for check in case.checks]
    if compared := [check for check in checks if check.ratio is not None]:
        alarms = sum(map(is_marked, compared))
        lines.append(f"False alarms: {alarms} in {len(compared):,} comparisons of identical code")
    else:
        lines.append("Nothing was measured")
    status = exit_code(checks)
    return lines, Exit.NOTHING_SLOWER if status is Exit.SLOWER else status
