"""`crucible-timer demo`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. [default: a temporary one]"),
    ] = None,
) -> None:
    """Measure and publish a generated history."""
    from crucible_timer.asv_plugin.install import require_supported_asv
    from crucible_timer.phrases import format_change_interval, format_value
    from crucible_timer.present.words import verdict_word
    from crucible_timer.workflows.demo import run_demo

    require_supported_asv()
    demo = run_demo(folder, lambda line: print(line, flush=True))
    print("\nWhat each commit after the first changed, newest first:")
    for commit, subject in reversed(list(demo.subjects.items())[1:]):
        print(f"  {commit[:8]} {subject}")
        changes = [change for change in demo.changes if change.after.hash == commit]
        for change in changes:
            step, judgement = change.step, change.judgement
            unit, levels = change.series.benchmark.unit, (step.level_before, step.level_after)
            size = " → ".join(format_value(level.value, unit) for level in levels)
            if judgement.ratio:
                size = format_change_interval(judgement.ratio, judgement.ratio_ci)
            print(f"      {verdict_word(judgement.verdict, unit)}: {change.name} {size}")
            for cause in () if change.series.cost else change.causes:
                print(f"        - {cause.text}")
        if not changes:
            print("      no change marked")
    print(f"\nReport: {demo.report}")
