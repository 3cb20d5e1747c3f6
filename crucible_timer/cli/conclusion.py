"""Printing and writing the verdicts at the end of `check`, `rank` and `compare`."""

import contextlib
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from crucible_timer.cli.options import STDOUT
from crucible_timer.files import write_atomically
from crucible_timer.model.ranking import Ranking
from crucible_timer.model.verdicts import Exit, Verdicts
from crucible_timer.present import terminal
from crucible_timer.present.findings import findings_of
from crucible_timer.present.headline import headline
from crucible_timer.present.labels import labelled
from crucible_timer.present.ranking import ranking_headline, ranking_lines
from crucible_timer.present.text import show
from crucible_timer.redaction import redact
from crucible_timer.stats.exit_codes import exit_of
from crucible_timer.store.verdicts import verdicts_as_json
from crucible_timer.workflows.paired.added import marking_added


def conclude(
    verdicts: Verdicts,
    json_file: Path | None,
    fail_on: Collection[str],
    whole_table: bool,
    repo: Path = Path(),
    markdown_file: Path | None = None,
    *,
    ranking: Ranking | None = None,
) -> Exit:
    """Print the verdicts, write the files that were asked for, and give the exit code.

    Where a file is `-`, standard output has nothing else.
    """
    verdicts = _without_secrets(marking_added(verdicts, repo))
    verdicts = replace(verdicts, cases=labelled(verdicts.cases))
    status = exit_of(verdicts, fail_on)
    # First, so that a bad path cannot lose it.
    lines = terminal.describe(verdicts, whole_table) + terminal.gates_note(verdicts, fail_on)
    is_taken = STDOUT in (json_file, markdown_file)
    with contextlib.redirect_stdout(sys.stderr if is_taken else sys.stdout):
        show(ranking_lines(ranking, lines, whole_table) if ranking else lines)
    if json_file:
        summary = ranking_headline(ranking) if ranking else headline(verdicts)
        findings = findings_of(verdicts.cases)
        _write(json_file, verdicts_as_json(verdicts, findings, status, summary, ranking))
    if markdown_file:
        from crucible_timer.comments.table import render_ranking, render_table

        _write(markdown_file, (render_ranking(ranking) if ranking else "") + render_table(verdicts))
    return status


def _write(path: Path, text: str) -> None:
    if path == STDOUT:
        show([text])
    else:
        write_atomically(path, text.encode())


def _without_secrets(verdicts: Verdicts) -> Verdicts:
    """Redact the parts of the command line that the JSON file and the comment repeat."""
    contrast = verdicts.environments
    return replace(
        verdicts,
        scripts=tuple(map(redact, verdicts.scripts)),
        pytest=tuple(map(redact, verdicts.pytest)),
        commands=tuple(map(redact, verdicts.commands)),
        timers=tuple(map(redact, verdicts.timers)),
        build=verdicts.build and redact(verdicts.build),
        environments=contrast and replace(contrast, flags=tuple(map(redact, contrast.flags))),
    )
