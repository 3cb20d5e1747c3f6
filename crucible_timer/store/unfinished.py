"""The commits that a run or a sweep set out to measure, and has not finished.

NEW ends at the newest commit with a result, which is the first to be measured. Without this
note, an interrupted run would leave the older commits unmeasured for good.
"""

from collections.abc import Iterable
from pathlib import Path

from crucible_timer.files import read_text, write_atomically

_NAME = ".unfinished"


def unfinished_commits(results_dir: Path) -> set[str]:
    path = results_dir / _NAME
    return set(read_text(path).split()) if path.exists() else set()


def note_unfinished(results_dir: Path, begun: Iterable[str], ended: Iterable[str] = ()) -> None:
    if commits := (unfinished_commits(results_dir) | set(begun)) - set(ended):
        write_atomically(results_dir / _NAME, "\n".join(sorted(commits)).encode())
    else:
        (results_dir / _NAME).unlink(missing_ok=True)
