"""The cause that no record shows: the sides' environments differ."""

from dataclasses import replace

from crucible_timer.model.side import Contrast
from crucible_timer.model.verdicts import CaseVerdict, Cause
from crucible_timer.present.rows import other_changes
from crucible_timer.present.words import some_of


def put_down_to(contrast: Contrast | None, case: CaseVerdict) -> CaseVerdict:
    """It comes last, since the causes before it say what the difference did."""
    if not (contrast and contrast.differences and (case.verdict.is_change or other_changes(case))):
        return case
    named = some_of(contrast.differences)
    text = (
        f"it came with {named}"
        if contrast.one_commit
        else f"it came with the commit or with {named}; give both sides one commit to tell which"
    )
    return replace(case, causes=(*case.causes, Cause("environment", text)))
