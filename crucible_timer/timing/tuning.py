"""Triton's autotuner chooses once for all processes, and for both sides if its kernel is one."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from crucible_timer.model.record import Tuning
from crucible_timer.model.round import Note
from crucible_timer.timing import cupti, driver, sampler
from crucible_timer.timing.on_import import on_import
from crucible_timer.timing.source_lines import users_file

FOLDER_VARIABLE = "CRUCIBLE_TUNING_DIR"
UNPINNED = Note(
    "unpinned_tuner",
    "an autotuner other than Triton's ran, such as cuDNN's, so its choices may differ by chance",
)
_NO_TIME = [0.0, 0.0, 0.0]

_made: list[Tuning] = []
# Each tuner that has been given a choice, with the keys that its cache had before.
_tuners: dict[Any, set[object]] = {}


def share_choices(take_card: Callable[[], None] | None) -> None:
    """In a worker. With no `take_card` nothing is timed, and any candidate that runs will do."""
    on_import("triton.runtime.autotuner", functools.partial(_replace, take_card))


def choices_made() -> tuple[Tuning, ...]:
    return tuple(dict.fromkeys(_made))


def forget_choices() -> None:
    """A tuner whose key leaves out the size would give the next case this one's choice."""
    _made.clear()
    while _tuners:
        tuner, keys = _tuners.popitem()
        for key in tuner.cache.keys() - keys:
            del tuner.cache[key]


def _replace(take_card: Callable[[], None] | None, module: Any) -> None:
    prune, bench = module.Autotuner.prune_configs, module.Autotuner._bench

    def prune_to_one(tuner: Any, options: dict[str, Any]) -> list[Any]:
        candidates = list(prune(tuner, options))
        if sys._getframe(1).f_code.co_name != "run":  # `warmup` compiles them all
            return candidates
        _tuners.setdefault(tuner, set(tuner.cache))
        tuner.cache_results = False  # Triton's own file is keyed by the kernel's line number

        tuner.crucible_choice = None

        def time(config: Any) -> Any:
            return tuner._bench(*tuner.nargs.values(), config=config, **options)

        if take_card:
            choice = _shared_choice(tuner, options, candidates, time, take_card)
        else:
            choice = _first_that_runs(tuner, candidates, time)
        tuner.pre_hook({**tuner.nargs, **options, **choice.all_kwargs()}, reset_only=True)
        tuner.crucible_choice = choice
        return [choice]

    def bench_unless_chosen(tuner: Any, /, *arguments: Any, config: Any, **options: Any) -> Any:
        is_chosen = config is getattr(tuner, "crucible_choice", None)
        return _NO_TIME if is_chosen else bench(tuner, *arguments, config=config, **options)

    module.Autotuner.prune_configs = prune_to_one
    module.Autotuner._bench = bench_unless_chosen


def _shared_choice(
    tuner: Any,
    options: dict[str, Any],
    candidates: Sequence[Any],
    time: Callable[[Any], Any],
    take_card: Callable[[], None],
) -> Any:
    by_text = {_text(config.all_kwargs()): config for config in reversed(candidates)}
    code, among = _digest(list(_code_of(tuner.base_fn, set()))), _digest(sorted(by_text))
    file = Path(os.environ[FOLDER_VARIABLE], _digest([code, among, _problem(tuner, options)]))
    if not file.exists():
        for config in candidates:  # now, while other workers can compile too
            with contextlib.suppress(Exception):
                given = {**options, **config.all_kwargs(), "warmup": True}
                tuner.fn.run(*tuner.nargs.values(), **given)
        sampler.drain()
        take_card()
    if not file.exists():  # the other side may have had the card first
        with _unnoticed():
            times = {text: time(config) for text, config in reversed(by_text.items())}
        _write_once(file, min(times, key=times.__getitem__))
    function, choice = tuner.base_fn.__code__, file.read_text(encoding="utf-8")
    where = (
        f"{name}:{function.co_firstlineno}" if (name := users_file(function.co_filename)) else ""
    )
    _made.append(Tuning(function.co_name, choice, code, among, where))
    return by_text[choice]


def _first_that_runs(tuner: Any, candidates: Sequence[Any], time: Callable[[Any], Any]) -> Any:
    def call_once(call: Callable[[], object], **_: object) -> list[float]:
        call()
        return _NO_TIME

    tuner.do_bench = call_once
    return next((config for config in candidates if time(config) == _NO_TIME), candidates[0])


def _problem(tuner: Any, options: dict[str, Any]) -> list[object]:
    """The tuner's own key, and what else may favour one candidate."""
    given = {**tuner.nargs, **options}
    described = {
        name: (str(value.dtype), tuple(getattr(value, "shape", ())))
        if hasattr(value, "dtype")
        else value
        for name, value in given.items()
        if name in tuner.keys or hasattr(value, "dtype") or isinstance(value, bool | str)
    }
    card = driver.device_name(sampler.timed_device_index()) if sampler.torch_uses_cuda() else None
    return [_text(dict(sorted(described.items()))), card, sys.modules["triton"].__version__]


def _code_of(function: Any, seen: set[object]) -> Iterator[object]:
    """With the kernels that it calls and the constants that it reads, but no line numbers."""
    seen.add(function)
    code = function.__code__
    yield code.co_code, code.co_names, [one for one in code.co_consts if not inspect.iscode(one)]
    named = [function.__globals__.get(name) for name in code.co_names]
    modules = [vars(one) for one in named if inspect.ismodule(one)]
    for value in (*named, *(module.get(name) for module in modules for name in code.co_names)):
        if inspect.isfunction(inner := getattr(value, "fn", None)) and inner not in seen:
            yield from _code_of(inner, seen)
        elif type(value).__name__ in ("constexpr", "int", "float", "bool", "str"):
            yield repr(value)


def _text(values: dict[str, Any]) -> str:
    text = ", ".join(f"{name}={value}" for name, value in values.items())
    return re.sub(" at 0x[0-9a-f]+", "", text)


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _write_once(file: Path, text: str) -> None:
    """Runs on other cards may share the folder, and the first one's choice stands."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=file.parent) as folder,
        contextlib.suppress(FileExistsError),
    ):
        Path(folder, "choice").write_text(text, encoding="utf-8")
        os.link(Path(folder, "choice"), file)


@contextlib.contextmanager
def _unnoticed() -> Iterator[None]:
    """The survey watches for tuners that would run again in each round, which this one will not."""
    had_seen = cupti.subscription and cupti.subscription.saw_tuning
    yield
    if cupti.subscription:
        cupti.subscription.saw_tuning = bool(had_seen)
