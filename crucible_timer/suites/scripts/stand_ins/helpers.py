"""Standing in for the helpers to which scripts hand a callable."""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from crucible_timer.model.round import Tier
from crucible_timer.suites.scripts.naming import Naming, any_text
from crucible_timer.suites.scripts.script import as_word
from crucible_timer.suites.scripts.session import Call, Session
from crucible_timer.suites.scripts.stand_ins.libraries import HELPERS, STAND_IN_SAMPLES, Helper
from crucible_timer.timing.on_import import on_import
from crucible_timer.timing.source_lines import TIMER
from crucible_timer.timing.summaries import Comparison, Timing

KNOWN = (
    f"those of {', '.join(dict.fromkeys(row.module.partition('.')[0] for row in HELPERS))}, "
    "such as do_bench and Timer, crucible_timer's measure and compare, and pytest-benchmark's "
    "fixture"
)
_MEASURE_DEFAULTS = {"clock": "auto", "l2": "flush"}

# Given the helper itself, and the arguments of its call.
StandIn = Callable[[Any, inspect.BoundArguments], Any]


def install(session: Session) -> None:
    def stand_in_for(module: str, names: Sequence[str], stand_in: Callable[..., Any]) -> None:
        for name in names:
            change = functools.partial(replace, session, name, functools.partial(stand_in, session))
            on_import(module, change)

    for row in HELPERS:
        stand_in_for(row.module, row.names, functools.partial(_from_table, row))
    methods = ["Timer.timeit", "Timer.blocked_autorange", "Timer.adaptive_autorange"]
    stand_in_for("torch.utils.benchmark.utils.timer", methods, _timer)
    stand_in_for("crucible_timer.library", ["measure", "compare"], _measure)
    methods = ["SpeedAssertions.assert_faster", "SpeedAssertions.assert_not_slower"]
    stand_in_for("crucible_timer.pytest_plugin", methods, _measure)


def replace(session: Session, name: str, stand_in: StandIn, module: Any) -> None:
    """Put a stand-in in place of a helper.

    `name` is a function's in the module, or Class.method. This version of it may have none.
    """
    *classes, last = name.split(".")
    owner = getattr(module, classes[0], None) if classes else module
    if (helper := getattr(owner, last, None)) is None:
        return
    replacement = replacement_for(session, helper, stand_in)
    is_static = isinstance(inspect.getattr_static(owner, last), staticmethod | classmethod)
    setattr(owner, last, staticmethod(replacement) if is_static else replacement)
    # The server may have imported a library that holds the helper under a name of its own.
    for other in () if classes else list(sys.modules.values()):
        names = object.__getattribute__(other, "__dict__") if inspect.ismodule(other) else {}
        if not str(names.get("__name__")).startswith("torch."):
            names.update({key: replacement for key, value in names.items() if value is helper})


def replacement_for(session: Session, helper: Any, stand_in: StandIn) -> Callable[..., Any]:
    @functools.wraps(helper)
    def replacement(*arguments: Any, **options: Any) -> Any:
        if not session.is_case():
            return helper(*arguments, **options)
        return stand_in(helper, inspect.signature(helper).bind(*arguments, **options))

    return replacement


def _from_table(row: Helper, session: Session, _: Any, bound: inspect.BoundArguments) -> Any:
    bound.apply_defaults()
    given = dict(bound.arguments)
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= given.pop(name)
    return row.result(session.time(row.call(given)), given)


def _timer(session: Session, method: Any, bound: inspect.BoundArguments) -> Any:
    timer = bound.arguments["self"]
    if timer._language.name != "PYTHON":
        return method(*bound.args, **bound.kwargs)
    common, spec = sys.modules["torch.utils.benchmark.utils.common"], timer._task_spec
    names = dict(timer._timer.inner.__globals__)
    with session.inside():
        exec(spec.setup, names)
    function = _as_function(spec.stmt, names)
    told = {key: getattr(spec, key) for key in ("sub_label", "description", "env")}
    told["num_threads"] = spec.num_threads if spec.num_threads != 1 else None
    pairs = tuple((key, any_text(value)) for key, value in told.items() if value)
    naming = Naming((as_word(spec.label),) if spec.label else (), pairs)
    threads = functools.partial(common.set_torch_threads, spec.num_threads)
    inputs = {name: value for name, value in names.items() if not name.startswith("__")}
    seconds = session.time(Call(function, (), inputs, naming, context=threads))
    number = bound.arguments.get("number", 1)
    count = 1 if method.__name__ == "timeit" else STAND_IN_SAMPLES
    return common.Measurement(number, [seconds * number] * count, spec)


def _as_function(statements: str, names: dict[str, Any]) -> Callable[[], Any]:
    """Make a function of a Timer's statements.

    So that the call has an answer, it returns its last value and what it assigns and never reads.
    """
    body = ast.parse(statements, TIMER).body or [ast.Pass()]
    if len(body) == 1 and isinstance(only := body[0], ast.Expr):
        return eval(f"lambda: ({ast.unparse(only)})", names)  # named after what it calls
    used = [one for part in body for one in ast.walk(part) if isinstance(one, ast.Name)]
    assigned = sorted({one.id for one in used if not isinstance(one.ctx, ast.Load)})
    read = {one.id for one in used if not isinstance(one.ctx, ast.Store)}
    targets = [one for part in body if isinstance(part, ast.Assign) for one in ast.walk(part)]
    unread = dict.fromkeys(one.id for one in targets if isinstance(one, ast.Name))
    results = [name for name in unread if name not in read]
    results += [ast.unparse(body.pop())] if isinstance(body[-1], ast.Expr) else []
    body += ast.parse(f"return {', '.join(f'({one})' for one in results)}").body
    module = ast.parse("def timed(): pass")
    definition: Any = module.body[0]
    definition.body = [*([ast.Global(assigned)] if assigned else []), *body]
    defined: dict[str, Any] = {}
    exec(compile(ast.fix_missing_locations(module), TIMER, "exec"), names, defined)
    defined["timed"].__name__ = "exec"  # as stored cases are named
    return defined["timed"]


def _measure(session: Session, _: Any, bound: inspect.BoundArguments) -> Any:
    given = bound.arguments | bound.arguments.get("options", {})
    options = {
        key: given[key] for key, one in _MEASURE_DEFAULTS.items() if given.get(key, one) != one
    }
    resets = [given["reset"]] if given.get("reset") else []

    def timing(key: str, *labels: str) -> Any:
        ms = 1e3 * session.time(Call(given[key], resets, {}, Naming(labels, ()), options))
        notes = ("a stand-in, since crucible-timer times this call itself",)
        clock, samples = given.get("clock", "auto"), (ms,) * given.get("samples", 30)
        return Timing(ms, ms, ms, Tier.B, clock, 0.0, notes, samples)

    if "fn" in given:
        return timing("fn")
    candidate, baseline = timing("candidate", "candidate"), timing("baseline", "baseline")
    speedup = baseline.median_ms / candidate.median_ms
    return Comparison(speedup, speedup, speedup, candidate, baseline)
