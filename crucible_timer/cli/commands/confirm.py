"""`crucible-timer confirm`."""

from crucible_timer.cli.options import ConfigFile, StoredMachine
from crucible_timer.phrases import printable


def command(machine: StoredMachine = None, config: ConfigFile = None) -> None:
    """Measure a history's unproven steps side by side, and store the outcome."""
    from crucible_timer.asv_plugin.opening import open_project
    from crucible_timer.model.verdicts import CaseVerdict, worst_first
    from crucible_timer.phrases import counted
    from crucible_timer.present import text
    from crucible_timer.present.terminal import table
    from crucible_timer.present.words import tally
    from crucible_timer.workflows.confirm import run_confirm

    stored: list[CaseVerdict] = []
    unmeasured = 0
    with open_project(config) as project:
        for attempt in run_confirm(project, machine):
            print(f"{attempt.pair} in {printable(attempt.pair.env_name)}")
            lines = table(worst_first(attempt.verdicts), fold=False)
            lines += [
                text.remark(f"not confirmed: {label}: {why}") for label, why in attempt.unmeasured
            ]
            print(*lines, "", sep="\n", flush=True)
            stored += attempt.verdicts
            unmeasured += len(attempt.unmeasured)
    if stored:
        print(f"Stored: {tally(stored)}. `asv publish` or `crucible-timer report` shows it")
    if unmeasured:
        print(f"Could not be measured here: {counted(unmeasured, 'case')}")
    elif not stored:
        print("No unproven steps")
