"""`crucible-timer report`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from crucible_timer.cli.options import ConfigFile


def command(
    results: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="asv's results folder. [default: the config's]"),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write. [default: `HTML_DIR/crucible`]"),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write the report from stored results, without asv's own pages."""
    from crucible_timer.config import find_config, load_config
    from crucible_timer.report import ReportSetup, analyse, write_report

    config = config or (results and find_config(results)) or find_config(Path.cwd())
    if config is None and results is not None:
        project, html_dir = ReportSetup(results), Path("html")
    else:
        loaded = load_config(config)
        project, html_dir = ReportSetup.from_config(loaded), loaded.folder("html_dir", "html")
        project = replace(project, results_dir=results or project.results_dir)
    analysis = analyse(project)
    for problem in (*analysis.history.problems, *analysis.unmatched):
        print(f"warning: {problem}", file=sys.stderr)
    index = write_report(analysis, output or html_dir / "crucible")
    print(analysis.headline)
    print(f"Report: {index.absolute()}")
