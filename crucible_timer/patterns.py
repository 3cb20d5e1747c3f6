"""Choosing cases by name or label: the patterns that -b and the config's `accepted` take."""

import re
from collections.abc import Callable, Iterable, Sequence

from crucible_timer.errors import CrucibleError
from crucible_timer.model.labels import split_outside_brackets, words_of

_NAME_WITH_PARAMETERS = re.compile(r"\w[\w./-]*\(.*\)( \[\w+\])?", re.DOTALL)
_FAULTS = (re.error, OverflowError, RecursionError)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a regular expression. A case's name, pasted as it is, matches that case too."""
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


def case_filter(patterns: Sequence[str]) -> Callable[[str, Sequence[str]], bool]:
    """Make the test of whether -b chooses a case, given its name and its parameters' names.

    A script's cases are chosen one by one, before it is known what varies among them. So a pattern
    matches a label if each of its words is a whole word that the case's label could have.
    """
    expressions = compile_patterns(patterns)
    labels = [words for pattern in patterns for words in _as_labels(pattern)]

    def is_chosen(name: str, param_names: Sequence[str]) -> bool:
        if not patterns or any(expression.search(name) for expression in expressions):
            return True
        known = words_of(name, param_names) if labels else set()
        return any(all(_is_among(word, known) for word in words) for words in labels)

    return is_chosen


def _as_labels(pattern: str) -> list[list[str]]:
    """Split a pattern into a label's words, both as it is and with its escapes removed."""
    if re.fullmatch(r"\^\(.*\)\$|\^[^ ]*\\[.(].*\$", pattern) and not re.match(r"[^(]* ", pattern):
        return []  # stored names, as `pattern_for` writes them, which must choose no others
    bare = pattern.removeprefix("^").removesuffix("$")
    spellings = dict.fromkeys([bare, re.sub(r"\\(\W)", r"\1", bare)])
    return [words for text in spellings if (words := split_outside_brackets(text, ", "))]


def _is_among(word: str, known: set[str]) -> bool:
    if word in known or known.issuperset(split_outside_brackets(word, ".") or [word]):
        return True
    try:
        return any(re.fullmatch(word, one) for one in known)
    except _FAULTS:
        return False


def pattern_for(names: Sequence[str]) -> str:
    """Make a pattern that matches only these names. `re.escape` would escape each space as well."""
    escaped = "|".join(re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", name) for name in names)
    return f"^{escaped}$" if len(names) == 1 else f"^({escaped})$"
