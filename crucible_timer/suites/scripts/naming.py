"""Naming a helper's call by what the user's frames hold, so that no line number is in it."""

import argparse
import dataclasses
import dis
import enum
import functools
import inspect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from crucible_timer.redaction import HIDDEN, redact, remember, secrets_among
from crucible_timer.suites.scripts.script import as_word
from crucible_timer.suites.scripts.sites import site_of

# They say how to time a call, and not what it is.
_NOT_THE_CASE = re.compile(
    r"(n|num)?_?(warm_?ups?|reps?|repeats?|iters?|iterations|runs|trials)(_\w+)?|quantiles"
    r"|return_mode|min_run_time|verbose|print_\w+|save_\w+|show_\w+|overwrite|_\w*"
)
_LONGEST_TEXT, _MOST_ITEMS, _DEEPEST = 48, 8, 2
_LARGEST_NUMBER = 2**40  # beyond it are addresses and clocks

Pairs = tuple[tuple[str, str], ...]


class Naming(NamedTuple):
    labels: tuple[str, ...]
    pairs: Pairs  # each parameter's name and value


def name_call(frames: Sequence[FrameType], call: object = None) -> Naming:
    """Find a call's labels and parameters. `frames` are the user's, the outermost first."""
    labels: list[str] = []
    function, pairs, shapes, names_callable = "", [], [], False
    for frame in frames:
        site, arguments = site_of(frame), _arguments(frame)
        functions = {name: one for name, one in arguments.items() if _function_name(one)}
        simple = [pair for item in arguments.items() for pair in simple_pairs(*item)]
        if not functions:
            name = frame.f_code.co_name
            function = function if name == "main" or name.startswith("<") else name
            shapes += _shapes(arguments)
        # A variable's or a string's name for it outlasts a change of the function itself.
        elif not (labels or names_callable or any(text[0] in "'\"" for _, text in simple)):
            simple[:0] = [(name, _function_name(one)) for name, one in functions.items()][:1]
        names_callable |= bool(functions)
        for name in site.loop_variables:
            if name in frame.f_locals:
                value = frame.f_locals[name]
                found = list(simple_pairs(name, value))
                shapes += _shapes({name: value})
                has_text = any(text[0] in "'\"" for _, text in simple)
                if _function_name(value):
                    found, names_callable = (
                        [] if has_text else [(name, _function_name(value))],
                        True,
                    )
                simple += found
        pairs += [pair for pair in simple if pair not in pairs]
        labels += [site.label] if site.label else []
    # An inner frame may have shown that an outer one's text is a secret.
    pairs = [(name, redact(text) if text[0] in "'\"(" else text) for name, text in pairs]
    if not (labels or names_callable):
        labels.append(_callee(call))
    return Naming(
        tuple(dict.fromkeys(filter(None, [function, *labels]))),
        tuple(pairs or dict.fromkeys(shapes)),
    )


def is_given(frame: FrameType, value: object) -> bool:
    return any(one is value for one in _arguments(frame).values())


def says_how_to_time(name: str) -> bool:
    return bool(_NOT_THE_CASE.fullmatch(name))


def simple_pairs(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str]]:
    if says_how_to_time(name) or _holds_a_secret(name, value):
        return
    if fields := _fields(value):
        for key, part in fields.items() if depth < _DEEPEST else ():
            yield from simple_pairs(key, part, depth + 1)
    elif value is not None and (text := simple_text(value)):
        yield name, text


def simple_text(value: Any, depth: int = 0) -> str | None:
    """Spell a value for a name. None for what is too long, or may differ in the next process."""
    if isinstance(value, enum.Enum):
        return value.name
    if type(value).__name__ in ("dtype", "device") or type(value).__name__.endswith("DType"):
        return str(value).removeprefix("torch.")
    if type(value).__module__ == "numpy" and not getattr(value, "ndim", 1):
        value = value.item()
    if value is None or isinstance(value, int):
        return repr(value) if abs(value or 0) < _LARGEST_NUMBER else None
    if isinstance(value, float):  # one with many digits was measured
        return repr(value) if float(f"{value:.5g}") == value else None
    if isinstance(value, str):
        return repr(redact(value)) if len(value) <= _LONGEST_TEXT and value[:1] != "/" else None
    if isinstance(value, list | tuple) and 0 < len(value) <= _MOST_ITEMS and depth < _DEEPEST:
        # Not a list of texts, which may be the results so far.
        parts = [simple_text(part, depth + 1) or "" for part in value]
        is_growing = isinstance(value, list) and not all(type(part) is int for part in value)
        return f"({', '.join(parts)})" if all(parts) and not is_growing else None
    return None


def any_text(value: object) -> str:
    """Spell any value for a name, where the user has declared it a parameter."""
    text = repr(value) if isinstance(value, str | int | float) else None
    if fields := _fields(value):
        text = f"({', '.join(f'{key}={any_text(part)}' for key, part in fields.items())})"
    elif isinstance(value, list | tuple):
        text = f"({', '.join(map(any_text, value))})"
    return simple_text(value) or redact(text or "") or _function_name(value) or type(value).__name__


def without_secrets(parameters: Mapping[str, object]) -> dict[str, object]:
    """Hide the secrets among declared parameters, which keep their place in a name."""
    return {name: HIDDEN if _holds_a_secret(name, one) else one for name, one in parameters.items()}


def _holds_a_secret(name: str, value: object) -> bool:
    """Whether the value holds a secret, which is then hidden in this process's errors too."""
    parts = value if isinstance(value, list | tuple) else _fields(value).values() or [value]
    remember(
        secrets := secrets_among((name, part) for part in itertools.islice(parts, _MOST_ITEMS))
    )
    return bool(secrets)


def _fields(value: Any) -> Mapping[str, object]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {one: getattr(value, one.name, None) for one in dataclasses.fields(value)}
        remember(secrets_among((one.name, part) for one, part in fields.items()))
        # repr=False is how a dataclass keeps a text out of sight.
        return {
            one.name: part for one, part in fields.items() if one.repr or not isinstance(part, str)
        }
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    is_options = isinstance(value, dict) and len(value) <= 2 * _MOST_ITEMS
    return value if is_options and all(isinstance(key, str) for key in value) else {}


def _arguments(frame: FrameType) -> dict[str, object]:
    """Read a frame's arguments, except argparse's, which are in the name already."""
    names, _, keywords, values = inspect.getargvalues(frame)
    return {
        name: values[name]
        for name in (*names, keywords)
        if name in values and name.isidentifier()
        if not isinstance(values[name], argparse.Namespace)
    }


def _shapes(arguments: Mapping[str, Any]) -> list[tuple[str, str]]:
    shapes = {name: getattr(one, "shape", None) for name, one in arguments.items()}
    return [(name, any_text(shape)) for name, shape in shapes.items() if isinstance(shape, tuple)]


def _function_name(value: Any) -> str:
    if not callable(value):
        return ""
    while isinstance(value, functools.partial):
        value = value.func
    name = getattr(value, "__name__", None)
    if name == "<lambda>":
        return _callee(value) or "lambda"
    return as_word(name if isinstance(name, str) else type(value).__name__)


def _callee(call: Any) -> str:
    """A function's name, or for a lambda that of what it calls first."""
    if getattr(call, "__name__", None) != "<lambda>":
        return _function_name(call)
    name = ""
    for step in dis.get_instructions(call):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") or (
            not name and step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")
        ):
            name = step.argval
        elif name:
            break
    calls = any(step.opname.startswith("CALL") for step in dis.get_instructions(call))
    return name if calls else ""
