"""Inside a worker: asv's discovery and `asv check`, with what a `clock` adds to each."""

import difflib
import functools
import hashlib
import inspect
import json
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner._aux import update_sys_path
from asv_runner.benchmarks._base import _check_num_args, _repr_no_address, get_source_code
from asv_runner.benchmarks.time import TimeBenchmark
from asv_runner.discovery import disc_benchmarks

from crucible_timer.errors import CrucibleError
from crucible_timer.options import OPTION_NAMES, check_option
from crucible_timer.redaction import redact_axes
from crucible_timer.suites.benchmarks.loading import attribute, loops_position, stable_params
from crucible_timer.suites.suite import Entry

_HOOKS = ("check", "reset", "bytes_moved", "flops")
# Close to one of our names, but far more likely to be the benchmark's own.
_ORDINARY_WORDS = (
    *("block", "lock", "flock", "click", "sample", "round", "bounds", "loops"),
    *("result", "checks", "numbers"),
)


def list_benchmarks(root: Path, default_clock: str | None) -> list[Entry]:
    if not root.is_dir():
        raise CrucibleError(
            f'there is no folder {root}; set "benchmark_dir" in the config, '
            "or run `crucible-timer init`"
        )
    if not (root / "__init__.py").is_file():
        raise CrucibleError(f"No __init__.py file in '{root}'; add an empty one")
    for package in root.rglob("__init__.py"):
        for file in package.parent.glob("*.py"):
            if file.with_suffix("").is_dir():
                raise CrucibleError(f"{file} has a folder of the same name; rename one of them")
    update_sys_path(str(root))
    entries = [_entry(benchmark, default_clock) for benchmark in disc_benchmarks(str(root))]
    return json.loads(json.dumps(entries, skipkeys=True))  # the host lacks the suite's classes


def check_benchmarks(root: Path, default_clock: str | None) -> bool:
    """Whether each benchmark's functions take the right arguments. Complaints are printed."""
    update_sys_path(str(root))
    passes = True
    for benchmark in disc_benchmarks(str(root)):
        if _clock(benchmark, default_clock):
            if loops_position(benchmark) is not None:
                benchmark.func = _without_loops(benchmark.func)
            count = len(benchmark.params)
            most = count + (benchmark.setup_cache_key is not None)
            for name in _HOOKS:
                if callable(hook := attribute(benchmark, name)):
                    where = f"{benchmark.name}: {name}"
                    passes &= _check_num_args(str(root), where, hook, count, most)
        passes &= benchmark.check(str(root))
    return passes


def _without_loops(function: Any) -> Any:
    def stand_in() -> None: ...

    signature = inspect.signature(function)
    others = [item for item in signature.parameters.values() if item.name != "loops"]
    stand_in.__signature__ = signature.replace(parameters=others)  # type: ignore[attr-defined]
    return stand_in


def _clock(benchmark: Any, default_clock: str | None) -> Any:
    if type(benchmark) is not TimeBenchmark:
        return None
    clock = attribute(benchmark, "clock", default_clock)
    # An older suite may use the name for something else: from time import perf_counter as clock.
    return clock if isinstance(clock, str | None) else default_clock


def _entry(benchmark: Any, default_clock: str | None) -> dict[str, Any]:
    entry = {
        key: value
        for key, value in vars(benchmark).items()
        if isinstance(value, str | int | float | list | dict) and not key.startswith("_")
    }
    entry["params"] = redact_axes(benchmark.param_names, benchmark.params)
    if isinstance(direction := attribute(benchmark, "higher_is_better"), bool):
        entry["higher_is_better"] = direction
    clock = _clock(benchmark, default_clock)
    for key in (*OPTION_NAMES, "repeat") if clock is not None else ("clock",):
        entry.pop(key, None)  # asv's defaults, which are for its own timer
    if type(benchmark) is TimeBenchmark:
        known = (*OPTION_NAMES, *_HOOKS, "baseline") if clock is not None else ("clock",)
        entry["doubts"] = _misspellings(benchmark, known)
    if clock is None:
        stated = {name: attribute(benchmark, name) for name in ("min_effect", "margin")}
        for name, value in stated.items() if entry["type"] != "time" else ():
            if value is not None:
                check_option(name, value, benchmark.name)
                entry[name] = value
        return entry
    entry |= _options(benchmark, clock)
    entry["params"] = stable_params(benchmark)
    entry["has_check"] = callable(attribute(benchmark, "check"))
    if (baseline := attribute(benchmark, "baseline")) is not None:
        entry["baseline"] = _baseline(benchmark, baseline)
    # Salted, so that these results never meet those of asv's own timer on the same code.
    reset = attribute(benchmark, "reset")
    salt = [clock, entry.get("l2", "flush"), entry.get("copies", 1)]
    if callable(reset) and attribute(benchmark, "version") is None:
        salt.append(get_source_code([reset]))
    entry["version"] = hashlib.sha256(json.dumps([benchmark.version, salt]).encode()).hexdigest()
    return entry


def _options(benchmark: Any, clock: Any) -> dict[str, Any]:
    options = {name: attribute(benchmark, name) for name in OPTION_NAMES} | {"clock": clock}
    # asv's own ways of leaving the choice to the timer.
    if options["number"] == 0:
        options["number"] = None
    if options["warmup_time"] == -1:
        options["warmup_time"] = None
    if options["samples"] is None and type(repeat := attribute(benchmark, "repeat")) is int:
        options["samples"] = repeat or None
    options = {
        name: value for name, value in options.items() if value is not None and not callable(value)
    }
    for name, value in options.items():
        check_option(name, value, benchmark.name)
    if options.get("copies", 1) > 1 and not inspect.ismethod(benchmark.func):
        raise CrucibleError(
            f"{benchmark.name}: copies needs a class, so that each instance holds its own buffers"
        )
    if loops_position(benchmark) is not None and clock != "host":
        raise CrucibleError(f"{benchmark.name}: takes `loops`, which needs clock = 'host'")
    return options


def _baseline(benchmark: Any, baseline: Any) -> dict[str, str]:
    if not isinstance(baseline, dict):
        raise CrucibleError(
            f"{benchmark.name}: baseline must name a parameter's value, such as "
            "{'provider': 'torch'}"
        )
    choices = dict(zip(benchmark.param_names, benchmark.params, strict=True))
    reprs = {name: _repr_no_address(value) for name, value in baseline.items()}
    for name, value in reprs.items():
        if name not in choices:
            raise CrucibleError(
                f"{benchmark.name}: baseline names {name!r}, but the parameters are {list(choices)}"
            )
        if value not in choices[name]:
            raise CrucibleError(
                f"{benchmark.name}: baseline's {name} is {value}, but must be one of "
                + ", ".join(choices[name])
            )
    return reprs


def _misspellings(benchmark: Any, known: tuple[str, ...]) -> list[str]:
    """Warn of attributes that are spelt almost as one of ours, and would silently do nothing."""
    unset = tuple(name for name in known if attribute(benchmark, name) is None)
    owner = benchmark.name.rpartition(".")[0]
    return [
        f"{owner}: `{name}` has no meaning to crucible-timer; did you mean `{meant}`?"
        for source in benchmark._attr_sources
        for name in dir(source)
        if not (name.startswith("_") or name in (*known, *_ORDINARY_WORDS))
        for meant in _closest(name, unset)
        if not isinstance(getattr(source, name, None), type | ModuleType)
    ]


@functools.cache
def _closest(name: str, known: tuple[str, ...]) -> list[str]:
    """Find the known name that has all of its letters but one, if there is any."""
    about_as_long = [one for one in known if len(one) > 2 and abs(len(one) - len(name)) <= 1]
    return difflib.get_close_matches(name, about_as_long, n=1, cutoff=(len(name) - 1) / len(name))
