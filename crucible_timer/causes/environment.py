"""The cause that no record shows: the sides' environments differ."""

from dataclasses import replace

from crucible_timer.model.environment import Contrast
from crucible_timer.model.verdicts import CaseVerdict, Cause, is_marked
from crucible_timer.phrases import some_of


def put_down_to(contrast: Contrast | None, case: CaseVerdict) -> CaseVerdict:
    """Add the sides' other environments to a changed case's causes.

    It comes last, since the causes before it say what the difference did.
    """
    has_changed = is_marked(case) or case.answer == "changed"
    if not (contrast and contrast.differences and has_changed):
        return case
    named = some_of(contrast.differences)
    text = (
        f"it came with {named}"
        if contrast.one_commit
        else f"it came with the commit or with {named}; give both sides one commit to tell which"
    )
    return replace(case, causes=(*case.causes, Cause("environment", text)))
