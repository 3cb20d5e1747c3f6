"""Adding to a JSON5 config in place, so that its comments and layout stay."""

import json
import re
from typing import Any

import json5

_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\r\n]* | /\*.*?\*/ )
    | "(?: \\. | [^"\\] )*" | '(?: \\. | [^'\\] )*'
    | [{}\[\]:,]
    | [^\s\ufeff{}\[\]:,"'/]+
    """,
    re.VERBOSE | re.DOTALL,
)


def add_keys(text: str, values: dict[str, Any]) -> str:
    """Set top-level keys that are absent or null. `text` must be a valid JSON5 object."""
    for key, value in reversed(values.items()):
        written = json.dumps(value, ensure_ascii=False)
        tokens = _tokens(text)
        if (at := _value_index(tokens, key)) is None:
            text = _prepend(text, tokens, 0, f'"{key}": {written}')
        else:
            text = text[: tokens[at].start()] + written + text[tokens[at].end() :]
    return text


def add_to_list(text: str, key: str, item: str) -> str:
    tokens = _tokens(text)
    if (at := _value_index(tokens, key)) is None or tokens[at][0] != "[":
        return add_keys(text, {key: [item]})
    return _prepend(text, tokens, at, json.dumps(item))


def _tokens(text: str) -> list[re.Match[str]]:
    return [token for token in _TOKEN.finditer(text) if not token["comment"]]


def _value_index(tokens: list[re.Match[str]], key: str) -> int | None:
    """The index of the token that begins a top-level key's value. Of repeats, the last counts."""
    found, depth = None, 0
    for index, token in enumerate(tokens):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 1 and token[0] == ":" and key in json5.loads(f"{{{tokens[index - 1][0]}: 0}}"):
            found = index + 1
    return found


def _prepend(text: str, tokens: list[re.Match[str]], opener: int, entry: str) -> str:
    """Put an entry first in an object or a list, on a line of its own if the others have one."""
    at, following = tokens[opener].end(), tokens[opener + 1]
    comma = "" if following[0] in ("}", "]") else ","
    if line_start := re.search(r"\r?\n[ \t]*\Z", text[at : following.start()]):
        # A comment that trails the bracket stays with it.
        if rest_of_line := re.match(r"[ \t]*(//[^\r\n]*)?(?=\r?\n)", text[at:]):
            at += rest_of_line.end()
        return f"{text[:at]}{line_start[0]}{entry}{comma}{text[at:]}"
    return f"{text[:at]}{entry}{comma and ', '}{text[at:]}"
