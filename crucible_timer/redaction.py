"""Keeping secrets out of case names, error messages and captured output.

A secret is known by the name of the variable, parameter or flag that holds it, or by its form.
Workers import this, so it needs only the standard library.
"""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

HIDDEN = "***"
_SHORTEST_SOUGHT = 6  # looking for less inside other text would mangle ordinary words

# These two match a name in snake case. A model's tokens and a cache's or attention's key are no
# secrets, so `key` needs a qualifier, and `token` must end the name.
_SECRET_NAME = re.compile(
    r"(.*_)?(secrets?|password|passwd|passphrase|credentials?|authorization)(_.*)?"
    r"|(.*_)?((api|access|auth|private|license|signing|encryption)_?key|(api|auth|hf)?token)(_\d+)?"
)
_ORDINARY_NAME = re.compile(r"(.*_)?((per|pad|bos|eos|unk|sep|cls|mask|stop)_token|file|path|dir)")
_ORDINARY_VALUE = re.compile(r"[-+]?\d{0,11}(\.\d+)?|true|false|none|null|<.*>|\*+", re.IGNORECASE)
# An environment variable with one of these words is a secret too, if its value looks generated.
_SUSPECT_NAME = re.compile(r"(.*_)?(token|key|auth|pat|pass|pw|cookie)(_.*)?")
# And one whose name ends so, unless its value is a path or a pass of training.
_SHORT_SECRET_NAME = re.compile(r".+_(pass|pwd|pw|pat)")
_NO_PASSWORD = re.compile(r"/.*|forward|backward", re.IGNORECASE)
_GENERATED_VALUE = re.compile(r"(?!/)(?=.*\d)\S{16,}")

_SECRET_FORM = re.compile(
    r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|pypi-|nvapi-)(?=[\w-]{0,99}[A-Z\d])"
    r"(?![a-z\d]{1,12}_[a-z\d]{1,12}_)[\w-]{20,}"  # not a name such as hf_llama3_8b_decoder_layer
    r"|\bAKIA[A-Z\d]{16}\b|(?<=\bBearer )[\w.~+/=-]{16,}|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)"
)
# As in token='x', "token": "x", TOKEN=x and --token x.
_NAMED_VALUE = re.compile(
    r"(?<![\w-])(?P<flag>--)?(?P<name>[\w-]{0,40}?(?:token|secret|pass|key|credential|author)"
    r"""[\w-]{0,20})(?:['"]? ?[=:] ?b?(?P<quote>['"])|=|(?(flag) (?!-)|(?!)))"""
    r"""(?P<value>(?(quote)[^'"\n]+|[^\s'",&)\]]+))""",
    re.IGNORECASE,
)

_remembered: set[str] = set()


def is_secret(name: str, value: object) -> bool:
    """Whether a variable, parameter or flag of this name holds a secret. A number never does."""
    if not isinstance(value, str) or _ORDINARY_VALUE.fullmatch(value.strip()):
        return False
    name = _snake_case(name)
    return bool(_SECRET_NAME.fullmatch(name)) and not _ORDINARY_NAME.fullmatch(name)


def secrets_among(named_values: Iterable[tuple[str, object]]) -> list[str]:
    return [str(value) for name, value in named_values if is_secret(name, value)]


def remember(secrets: Iterable[str]) -> None:
    """Have this process hide these secrets too, wherever they appear from now on."""
    _remembered.update(secrets)


def redact(text: str, also: Iterable[str] = ()) -> str:
    """Hide the secrets of the environment and the command line, and whatever reads like one."""
    known = {*_in_environment(), *_in_arguments(sys.argv), *_named_in(text), *_remembered, *also}
    spellings = {
        spelling
        for secret in known
        for line in map(str.strip, secret.splitlines())
        if len(line) >= _SHORTEST_SOUGHT
        for spelling in (line, repr(line)[1:-1], quote(line, safe="", errors="replace"))
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, HIDDEN)
    return _SECRET_FORM.sub(HIDDEN, _NAMED_VALUE.sub(_without_value, text))


def redact_arguments(words: Sequence[str]) -> list[str]:
    """Redact a command line's words, and remember its secrets, since the program may print them."""
    remember(secrets := set(_in_arguments(words)))
    return [HIDDEN if word in secrets else redact(word) for word in words]


def redact_parameter(name: str, text: str) -> str:
    """Redact the repr of a parameter's value, and remember it if it is a secret."""
    if text.isdigit():  # an axis may have thousands of sizes
        return text
    if text[:1] in ("'", '"') and is_secret(name, value := text[1:].rpartition(text[0])[0]):
        remember([value])
        return repr(HIDDEN)
    return redact(text)


def redact_axes(names: Sequence[str], axes: Sequence[Sequence[str]]) -> list[list[str]]:
    """Redact an asv benchmark's parameters. Values that come to read alike are numbered."""
    hidden = [
        [redact_parameter(name, text) for text in axis]
        for name, axis in zip(names, axes, strict=True)
    ]
    return [
        [
            f"{text} ({axis[:at].count(text)})" if HIDDEN in text and axis.count(text) > 1 else text
            for at, text in enumerate(axis)
        ]
        for axis in hidden
    ]


@functools.lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", str(name))).lower()


def _in_environment() -> list[str]:
    return _among_variables(tuple(os.environ.items()))


@functools.lru_cache(maxsize=1)
def _among_variables(variables: tuple[tuple[str, str], ...]) -> list[str]:
    suspects = [value for name, value in variables if _is_suspect(_snake_case(name), value)]
    return secrets_among(variables) + suspects


def _is_suspect(name: str, value: str) -> bool:
    if _SUSPECT_NAME.fullmatch(name) and _GENERATED_VALUE.fullmatch(value):
        return True
    is_ordinary = _NO_PASSWORD.fullmatch(value) or _ORDINARY_VALUE.fullmatch(value)
    return bool(_SHORT_SECRET_NAME.fullmatch(name)) and not is_ordinary


def _in_arguments(words: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *words], map(str, words), strict=False):
        name, _, value = word.partition("=")
        follows_flag = str(before).startswith("-") and "=" not in str(before) and word[:1] != "-"
        yield from secrets_among([(str(before), word)] if follows_flag else [])
        yield from secrets_among([] if " " in name else [(name, value)])
        yield from _named_in(word)  # it may be a whole command line, as that of --script is


def _named_in(text: str) -> list[str]:
    """Find the secrets that a text assigns to names, but not code such as `login(token=token)`."""
    return secrets_among(
        (found["name"], found["value"])
        for found in _NAMED_VALUE.finditer(text)
        if found["quote"] or found["flag"] or re.search(r"\d", found["value"])
    )


def _without_value(found: re.Match[str]) -> str:
    if not is_secret(found["name"], found["value"]):
        return found[0]
    return found[0].removesuffix(found["value"]) + HIDDEN
