"""`crucible-timer compare`."""

import typer

from crucible_timer.cli.options import Bench, ConfigFile, OutputOptions, StoredMachine


def command(
    base: str,
    head: str,
    *,
    bench: Bench = None,
    config: ConfigFile = None,
    output: OutputOptions,
    machine: StoredMachine = None,
) -> None:
    """Judge the stored results of two commits.

    Exits 0 if nothing is slower, 1 if something is, 2 on an error or a failed case, and 3 if
    nothing was measured at the head or a case could not be judged. One that is only noisy passes.
    """
    from crucible_timer.cli.conclusion import conclude
    from crucible_timer.config import load_config
    from crucible_timer.workflows.compare import run_compare

    gates = output.gates or load_config(config).settings.fail_on
    verdicts = run_compare(base, head, bench or [], config=config, machine=machine)
    raise typer.Exit(
        conclude(verdicts, output.json_file, gates, output.table, markdown_file=output.markdown)
    )
