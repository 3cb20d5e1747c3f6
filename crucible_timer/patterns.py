"""Choosing cases by name: the patterns that -b and the config's `accepted` take."""

import re
from collections.abc import Iterable, Sequence

from crucible_timer.errors import CrucibleError

_NAME_WITH_PARAMETERS = re.compile(r"\w[\w./-]*\(.*\)( \[\w+\])?", re.DOTALL)
_FAULTS = (re.error, OverflowError, RecursionError)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regular expression. A case's name, pasted as it is, matches that case too."""
    if not _NAME_WITH_PARAMETERS.fullmatch(pattern):
        return re.compile(pattern)
    try:
        return re.compile(f"{re.compile(pattern).pattern}|{pattern_for([pattern])}")
    except _FAULTS:
        return re.compile(pattern_for([pattern]))


def compile_patterns(patterns: Iterable[str]) -> list[re.Pattern[str]]:
    compiled = []
    for pattern in patterns:
        try:
            compiled.append(compile_pattern(pattern))
        except _FAULTS as error:
            raise CrucibleError(f"-b {pattern!r} is no regular expression: {error}") from error
    return compiled


def pattern_for(names: Sequence[str]) -> str:
    """It matches these names and no other. `re.escape` would escape each space as well."""
    escaped = "|".join(re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", name) for name in names)
    return f"^{escaped}$" if len(names) == 1 else f"^({escaped})$"
