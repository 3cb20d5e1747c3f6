"""How a project's own helper calls its callable. It is read, since a run has effects."""

import ast
import contextlib
import inspect
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.suites.scripts.naming import says_how_to_time

Arguments = tuple[Sequence[Any], dict[str, Any]]

_BACKWARD_SWITCH = re.compile(r"(\w+_)?(backward|bwd)(_\w+)?")


def refusal(helper: Any, why: str) -> CrucibleError:
    return CrucibleError(f'{helper.__name__} is listed in "timers", but {why}')


def arguments_of_call(helper: Any, bound: inspect.BoundArguments, first: str) -> Arguments:
    """`first` is the parameter that holds the callable."""
    whole = bound.signature.bind(*bound.args, **bound.kwargs)
    whole.apply_defaults()
    values = whole.arguments
    switches = [one for name, one in values.items() if _BACKWARD_SWITCH.fullmatch(name)]
    is_switched_off = switches and all(one is False for one in switches)
    if not is_switched_off and _differentiates(helper, set()):
        raise refusal(helper, "it runs a backward pass of its own; put the pass in the callable")
    nodes = _nodes_of(helper)
    calls = [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == first]
    changed = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    if len(set(map(ast.unparse, calls))) == 1:
        call = calls[0]
        # `fn = partial(fn, x)` would hide an argument.
        if call.args or call.keywords or first not in changed:
            with contextlib.suppress(NameError, TypeError):
                return _evaluate(call, values, changed)
    arguments, unexplained = _by_usual_names(bound, first)
    if calls and all(any(not isinstance(a, ast.Starred) for a in call.args) for call in calls):
        unexplained = [ast.unparse(calls[0])]
    if unexplained and _takes_arguments(values[first]):
        cure = "hand it a callable that takes no arguments"
        raise refusal(helper, f"what `{unexplained[0]}` gives the callable is unknown; {cure}")
    return arguments


def _nodes_of(helper: Any) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(helper)))))
    except (OSError, TypeError, SyntaxError):  # compiled, or a lambda in a longer statement
        return []


def _evaluate(call: ast.Call, values: dict[str, Any], changed: set[str]) -> Arguments:
    """From the parameters alone, and only those that the helper leaves as they were given."""
    names = {name: value for name, value in values.items() if name not in changed}
    listed = ", ".join(map(ast.unparse, [*call.args, *call.keywords]))
    return eval(f"(lambda *given, **named: (given, named))({listed})", names)


def _by_usual_names(bound: inspect.BoundArguments, first: str) -> tuple[Arguments, list[str]]:
    """With the other parameters that could hold some."""
    given = bound.arguments
    kinds = {one.kind: one.name for one in bound.signature.parameters.values()}

    def holder(kind: Any, usual: str) -> str:
        names = kinds.get(kind, ""), usual, f"input_{usual}", f"fn_{usual}"
        return next((name for name in names if given.get(name)), "")

    positional = holder(inspect.Parameter.VAR_POSITIONAL, "args")
    keyword = holder(inspect.Parameter.VAR_KEYWORD, "kwargs")
    options = {k: one for k, one in given.get(keyword, {}).items() if _accepts(given[first], k)}
    unexplained = [
        name
        for name, value in given.items()
        if name not in ("self", "cls", "grad_to_none", first, positional, keyword)
        if not (says_how_to_time(name) or isinstance(value, bool | str | None))
    ]
    return (given.get(positional, ()), options), [] if positional else unexplained


def _accepts(function: Any, keyword: str) -> bool:
    """A helper's **kwargs may be meant for the helper that it calls in turn."""
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except TypeError:
        return False
    except ValueError:  # a builtin
        pass
    return True


def _takes_arguments(function: Any) -> bool:
    try:
        return bool(inspect.signature(function).parameters)
    except ValueError:
        return True


def _differentiates(function: Any, seen: set[object]) -> bool:
    """It, or a function of its own module that it calls."""
    function = inspect.unwrap(function)
    if not hasattr(function, "__code__") or function in seen:
        return False
    seen.add(function)
    names, module = set(_names_in(function.__code__)), function.__globals__
    if "backward" in names or {"autograd", "grad"} <= names:
        return True
    near = (module[name] for name in names if inspect.isfunction(module.get(name)))
    return any(_differentiates(one, seen) for one in near if one.__module__ == function.__module__)


def _names_in(code: Any) -> Iterator[str]:
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _names_in(constant)
