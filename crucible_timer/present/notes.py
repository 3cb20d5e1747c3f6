"""What a reader must be told beside the numbers, gathered so that each thing is said once."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.phrases import counted
from crucible_timer.present.rows import row_of

_MOST_NAMED = 2


def notes_of(cases: Sequence[CaseVerdict]) -> dict[str, list[CaseVerdict]]:
    """Each note, with the cases that have it."""
    notes = defaultdict(list)
    for case in cases:
        for note in row_of(case).labels:
            notes[note].append(case)
    return notes


def sentence(
    note: str, some: Sequence[CaseVerdict], total: int, quote: Callable[[str], str] = str
) -> str:
    """A note with the cases that have it, unless they are all `total` or too many to read."""
    if len(some) == total:
        return quote(note)
    if len(some) > _MOST_NAMED:
        return f"in {counted(len(some), 'case')}: {quote(note)}"
    return f"{quote(note)}: {'; '.join(quote(case.title) for case in some)}"
