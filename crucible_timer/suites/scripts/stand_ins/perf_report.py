"""Standing in for Triton's `perf_report`, whose points can be passed over before their set-up."""

import copy
import functools
import inspect
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

from crucible_timer.suites.scripts.naming import (
    Pairs,
    any_text,
    is_given,
    name_call,
    simple_pairs,
    without_secrets,
)
from crucible_timer.suites.scripts.script import as_word
from crucible_timer.suites.scripts.session import Session
from crucible_timer.suites.scripts.stand_ins.helpers import replace
from crucible_timer.timing.on_import import on_import

_RATE = re.compile(
    r"\b(?P<prefix>[KMGTP])(?:(?P<binary>i)?B(?:/s(?:ec)?|ps)|(?P<flops>(?i:flop(?:s|s?/s))))\b"
)


def install(session: Session) -> None:
    stand_in = functools.partial(_run, session)
    on_import("triton.testing", functools.partial(replace, session, "Mark.run", stand_in))
    on_import("matplotlib.figure", functools.partial(_save_no_plots, session))


def _save_no_plots(session: Session, module: Any) -> None:
    save = module.Figure.savefig

    @functools.wraps(save)
    def savefig(*arguments: Any, **options: Any) -> None:
        if session.is_thorough:
            save(*arguments, **options)

    module.Figure.savefig = savefig


def _run(session: Session, run: Any, bound: inspect.BoundArguments) -> Any:
    mark, extra = bound.arguments["self"], dict(bound.arguments.get("kwargs", {}))
    if session.part:  # a test's
        return run(*bound.args, **bound.kwargs)
    tables = {key: extra.pop(key) for key in ("diff_col", "save_precision") if key in extra}
    is_single = hasattr(mark.benchmarks, "x_vals")
    benches = [mark.benchmarks] if is_single else list(mark.benchmarks)
    # A function that is handed the report only says how to show it.
    callers = [one for one in session.users_frames() if not is_given(one, mark)]
    shared = [*name_call(callers).pairs, *simple_pairs("kwargs", extra)]
    session.has_left_out, frames = True, []
    for bench in benches:
        pairs = tuple(dict.fromkeys([*_telling_arguments(bench, benches), *shared]))
        point = functools.partial(_point, session, mark.fn, bench, pairs)
        if session.is_thorough or bound.arguments.get("return_df"):
            frames.append(_with_table(session, run, bound, bench, point, extra | tables))
            continue
        for x in bench.x_vals:
            xs = x if isinstance(x, list | tuple) else [x] * len(bench.x_names)
            for line in bench.line_vals:
                given = dict(zip(bench.x_names, xs, strict=True))
                point(**given, **{bench.line_arg: line}, **bench.args, **extra)
    return (frames[0] if is_single else frames) if bound.arguments.get("return_df") else None


def _with_table(
    session: Session,
    run: Any,
    bound: inspect.BoundArguments,
    bench: Any,
    point: Any,
    options: dict[str, Any],
) -> Any:
    """Run a plot's points by Triton's own loop, which gives its table."""
    mark, bench = copy.copy(bound.arguments["self"]), copy.copy(bench)
    mark.fn, mark.benchmarks = point, bench
    if not session.is_thorough:
        bench.plot_name = ""
    save_path = bound.arguments.get("save_path", "") if session.is_thorough else ""
    return run(mark, save_path=save_path, return_df=True, **options)


def _telling_arguments(bench: Any, benches: Sequence[Any]) -> Pairs:
    """Find those of a plot's fixed arguments that tell it from other plots of its name."""
    namesakes = [other for other in benches if other.plot_name == bench.plot_name]
    return tuple(
        (name, any_text(value))
        for name, value in without_secrets(bench.args).items()
        if any(any_text(other.args.get(name)) != any_text(value) for other in namesakes)
    )


def _point(session: Session, function: Any, bench: Any, pairs: Pairs, /, **given: Any) -> Any:
    shown = without_secrets(given)
    keys, values = list(bench.x_names), [any_text(shown[name]) for name in bench.x_names]
    if not any(isinstance(x, list | tuple) for x in bench.x_vals):  # one value for them all
        keys, values = ["=".join(keys)], values[:1]
    part = session.name_part(
        f"{session.title}.{as_word(bench.plot_name or '') or as_word(function.__name__)}",
        [*keys, bench.line_arg, *(key for key, _ in pairs)],
        [*values, any_text(shown[bench.line_arg]), *(f"{key}={text}" for key, text in pairs)],
    )
    if not part:
        return 1.0
    session.begin(part)
    result = function(**given)
    if session.part and session.part.number == 1 and session.last_told:  # it timed one call
        call, seconds = session.last_told
        if work := work_implied(getattr(bench, "ylabel", ""), result, seconds):
            session.listener.state_work(call, work)
    session.begin(None)
    return result


def work_implied(axis_label: object, returned: object, seconds: float) -> dict[str, float]:
    """Infer a call's work from the rate that the script made of its time.

    The result is such as {"bytes_moved": 12e6}, and empty unless the plot's axis names one rate.
    """
    rate = returned[0] if isinstance(returned, tuple | list) and returned else returned
    units = list(_RATE.finditer(str(axis_label)))
    if len(units) != 1 or not isinstance(rate, numbers.Real) or not 0 < float(rate) < 1e18:
        return {}
    # Scripts keep such a label over a plot of times, and a rounded rate implies too little.
    is_a_time = any(math.isclose(rate, seconds * 1000**n, rel_tol=1e-3) for n in range(4))
    if is_a_time or float(f"{rate:.2g}") == rate:
        return {}
    (unit,) = units
    scale = (1024 if unit["binary"] else 1000) ** ("KMGTP".index(unit["prefix"]) + 1)
    return {"flops" if unit["flops"] else "bytes_moved": round(float(rate) * scale * seconds)}
