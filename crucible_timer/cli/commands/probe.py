"""`crucible-timer probe`."""

from typing import Annotated

import typer


def command(
    quick: Annotated[bool, typer.Option("--quick", help="Take 2 rounds, and not 8.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    label: Annotated[
        str | None,
        typer.Option(metavar="TEXT", envvar="PROBE_LABEL", help="A name for this machine."),
    ] = None,
    lock_clocks: Annotated[
        int | None,
        typer.Option(
            metavar="MHZ",
            min=1,
            max=10_000,
            help="Lock the SM clock during the probe, then unlock it. Needs root.",
        ),
    ] = None,
) -> None:
    """Say what this machine can measure."""
    import json
    from dataclasses import asdict

    from crucible_timer.workflows.probe import FORMAT, run_probe

    fields = asdict(run_probe(label, quick, lock_clocks))
    if as_json:
        print(json.dumps({"format": FORMAT, **fields}, indent=2))
        return
    print(fields.pop("verdict"))
    for name, value in fields.items():
        print(f"  {name:<24} {_text(value)}")


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return "; ".join(value) or "-"
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value is None else str(value)
