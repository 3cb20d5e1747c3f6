"""Standing in for a project's own timing helpers, which the config names in `timers`."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NoReturn

from crucible_timer.errors import CrucibleError
from crucible_timer.suites.scripts.helpers import gradient_resets, replace, replacement_for
from crucible_timer.suites.scripts.naming import says_how_to_time, simple_text
from crucible_timer.suites.scripts.session import Call, Session
from crucible_timer.timing.on_import import on_import

_Arguments = tuple[Sequence[Any], dict[str, Any]]

found: set[str] = set()  # the timers that this process has met


def install(session: Session, timers: Sequence[str]) -> None:
    """Which words of a name are the module's shows only as they are imported."""

    def change(timer: str, rest: list[str], module: Any) -> None:
        first = vars(module).get(rest[0])
        if callable(first) and (len(rest) == 1 or hasattr(first, rest[1])):
            found.add(timer)
            replace(session, ".".join(rest), functools.partial(_time, session, {}), module)

    for timer in timers:
        words = timer.split(".")
        for length in range(max(len(words) - 2, 1), len(words)):
            on_import(".".join(words[:length]), functools.partial(change, timer, words[length:]))


def decorators_in(
    script: PurePosixPath, session: Session, timers: Sequence[str]
) -> dict[str, Callable[[Any], Any]]:
    """For the helpers that the script may define itself, by their names in it."""

    def decorate(timer: str, helper: Any) -> Any:
        found.add(timer)
        return replacement_for(session, helper, functools.partial(_time, session, {}))

    parts = script.with_suffix("").parts
    modules = [".".join(parts[start:]) for start in range(len(parts))]
    return {
        timer.removeprefix(f"{module}."): functools.partial(decorate, timer)
        for timer in timers
        for module in (*modules, "__main__")
        if timer.startswith(f"{module}.")
    }


def _time(
    session: Session, results: dict[str, Any], helper: Any, bound: inspect.BoundArguments
) -> Any:
    given = {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}
    first, function = next(iter(given.items()), ("", None))
    if not callable(function):
        raise _refusal(helper, "its first argument is no callable")
    with session.inside():
        arguments, options = _arguments_of_call(helper, bound, given, first)
    call = functools.partial(function, *arguments, **options) if arguments or options else function
    seconds = session.time(Call(call, gradient_resets(given)))
    if not session.is_thorough:
        return 1e3 * seconds
    # A number did not do, and only the helper knows what will.
    key = repr([(name, simple_text(value) or type(value)) for name, value in given.items()][1:])
    if key not in results:
        with session.inside():
            results[key] = helper(*bound.args, **bound.kwargs)
    return results[key]


def _refusal(helper: Any, why: str) -> CrucibleError:
    return CrucibleError(f'{helper.__name__} is listed in "timers", but {why}')


class _Called(BaseException):
    """Ends a helper that has shown how it calls."""


class _Differentiated(BaseException):
    """Ends a helper that has begun a backward pass of its own."""


class _Watched:
    """A callable that notes its arguments, and runs only if the helper must be seen going on."""

    def __init__(self, function: Any, runs_once: bool) -> None:
        self._function, self._runs_once = function, runs_once
        self.seen: _Arguments | None = None
        self.ending = contextlib.ExitStack()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        is_first, self.seen = not self.seen, self.seen or (arguments, options)
        if not (is_first and self._runs_once):
            raise _Called
        result = self._function(*arguments, **options)
        _watch_autograd(self.ending)
        return result


def _arguments_of_call(
    helper: Any, bound: inspect.BoundArguments, given: dict[str, Any], first: str
) -> _Arguments:
    """Helpers pass them on in every way, so this one is run as far as its first call."""
    may_differentiate = "torch" in sys.modules and not {"backward", "autograd"}.isdisjoint(
        _names_in(getattr(inspect.unwrap(helper), "__code__", None))
    )
    watched, failure = _Watched(given[first], may_differentiate), None
    trial = inspect.BoundArguments(bound.signature, bound.arguments | {first: watched})  # type: ignore[arg-type]
    try:
        with watched.ending, contextlib.suppress(_Called):
            helper(*trial.args, **trial.kwargs)
    except _Differentiated:
        why = "it runs a backward pass of its own; hand a helper a callable that runs the pass"
        raise _refusal(helper, why) from None
    except Exception as error:  # it may need a GPU where the callable does not
        failure = error
    if watched.seen:
        return watched.seen
    arguments, unexplained = _usual_arguments(bound.signature, given, first)
    if unexplained:
        how = f"fails with {failure!r} before it calls" if failure else "never calls"
        raise _refusal(helper, f"it {how} its callable, so what `{unexplained[0]}` does is unknown")
    return arguments


def _names_in(code: Any) -> Iterator[str]:
    if inspect.iscode(code):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names_in(constant)


def _watch_autograd(ending: contextlib.ExitStack) -> None:
    def stop(*arguments: Any, **options: Any) -> NoReturn:
        raise _Differentiated

    autograd = sys.modules["torch"].autograd
    for name in ("backward", "grad"):
        ending.callback(setattr, autograd, name, getattr(autograd, name))
        setattr(autograd, name, stop)


def _usual_arguments(
    signature: inspect.Signature, given: dict[str, Any], first: str
) -> tuple[_Arguments, list[str]]:
    """By the parameters' names, and the other parameters that could hold some."""
    kinds = {one.kind: one.name for one in signature.parameters.values()}

    def holder(kind: Any, usual: str) -> str:
        names = kinds.get(kind, ""), usual, f"input_{usual}", f"fn_{usual}"
        return next((name for name in names if given.get(name)), "")

    positional = holder(inspect.Parameter.VAR_POSITIONAL, "args")
    keyword = holder(inspect.Parameter.VAR_KEYWORD, "kwargs")
    options = {
        key: one for key, one in given.get(keyword, {}).items() if _accepts(given[first], key)
    }
    unexplained = [
        name
        for name, value in given.items()
        if name not in (first, positional, keyword, "grad_to_none") and not says_how_to_time(name)
        if not isinstance(value, bool | str | None)
    ]
    return (given.get(positional, ()), options), unexplained


def _accepts(function: Any, keyword: str) -> bool:
    """A helper's **kwargs may be meant for the helper that it calls in turn."""
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except TypeError:
        return False
    except ValueError:  # a builtin
        pass
    return True
