"""Triton's autotuner chooses once for all processes, and for both sides if its kernel is one."""

import contextlib
import fcntl
import functools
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
from crucible_timer.timing.cuda import cupti, driver, runtime
from crucible_timer.timing.cuda.machine_code import code_in
from crucible_timer.timing.on_import import on_import
from crucible_timer.timing.source_lines import users_file
from crucible_timer.timing.triton_key import (
    UnknownValueError,
    describe,
    digest,
    require_supported_triton,
)

FOLDER_VARIABLE = "CRUCIBLE_TUNING_DIR"
UNPINNED = Note(
    "unpinned_tuner",
    "an autotuner other than Triton's ran, such as cuDNN's, so its choices may differ by chance",
)
_NO_TIME = [0.0, 0.0, 0.0]
# A larger argument is a size, which the tensors' shapes give too, or else a seed or an address.
_LARGEST_COUNT = 2**20

_made: list[Tuning] = []
# Each tuner that has been given a choice, with the keys that its cache had before.
_tuners: dict[Any, set[object]] = {}


def share_choices(take_card: Callable[[], None] | None) -> None:
    """Make this worker's autotuners share their choices with other workers.

    In a worker. With no `take_card` nothing is timed, and any candidate that runs will do.
    """
    on_import("triton.runtime.autotuner", functools.partial(_replace, take_card))


def choices_made() -> tuple[Tuning, ...]:
    return tuple(dict.fromkeys(_made))


def forget_choices() -> None:
    """Empty the autotuners' memory between cases.

    A tuner whose key leaves out the size would give the next case this one's choice.
    """
    _made.clear()
    while _tuners:
        tuner, keys = _tuners.popitem()
        for key in tuner.cache.keys() - keys:
            del tuner.cache[key]


def _replace(take_card: Callable[[], None] | None, module: Any) -> None:
    prune, bench = module.Autotuner.prune_configs, module.Autotuner._bench

    def prune_to_one(tuner: Any, options: dict[str, Any]) -> list[Any]:
        require_supported_triton()
        candidates = list(prune(tuner, options))
        if sys._getframe(1).f_code.co_name != "run":  # `warmup` compiles them all
            return candidates
        _tuners.setdefault(tuner, set(tuner.cache))
        tuner.cache_results = False  # Triton's own file is keyed by the kernel's line number

        tuner.crucible_choice = None
        if getattr(tuner, "_do_bench", True) is None:  # it tunes for each case, so more briefly
            tuner.do_bench = tuner._do_bench = functools.partial(tuner.do_bench, warmup=5, rep=20)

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
    folder = Path(os.environ[FOLDER_VARIABLE])
    folder.mkdir(parents=True, exist_ok=True)
    launches = {text: {**options, **config.all_kwargs()} for text, config in by_text.items()}
    launches = dict(sorted(launches.items()))
    try:
        code, problem = _identity(tuner, list(launches.values()))
    except UnknownValueError:
        code, problem = _compiled_identity(tuner, list(launches.values()), folder)
    card = driver.device_name(runtime.timed_device_index()) if runtime.torch_uses_cuda() else None
    among = digest(list(launches))
    file = folder / digest([code, among, problem, card, sys.modules["triton"].__version__])
    if not file.exists():
        _compile_together(tuner, list(launches.values()), folder, file.name)
        runtime.drain()
        take_card()
    if not file.exists():  # the other side may have had the GPU first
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


def _identity(tuner: Any, launches: Sequence[dict[str, Any]]) -> tuple[str, object]:
    """The kernel's digest, and what it is given in each candidate's launch."""
    kernel, given = _kernel_and_arguments(tuner, launches)
    constants = {one.name for one in getattr(kernel, "params", ()) if one.is_constexpr}
    values = [[describe(one[name]) for name in sorted(constants & one.keys())] for one in given]
    return digest(describe(kernel)), [values, [_problem(tuner, one) for one in given]]


def _compiled_identity(
    tuner: Any, launches: Sequence[dict[str, Any]], folder: Path
) -> tuple[str, object]:
    """As `_identity`, for a kernel that only its machine code can tell from another."""
    problems = [_problem(tuner, one) for one in _kernel_and_arguments(tuner, launches)[1]]
    kernels = _compile_together(tuner, launches, folder, digest(problems))
    codes = [code_in(one.asm["cubin"], one.name) for one in kernels if one]
    if codes and all(codes):
        return digest([one.hash for one in codes if one]), problems
    return digest([os.environ.get("ASV_COMMIT"), tuner.base_fn.__qualname__]), problems


def _kernel_and_arguments(
    tuner: Any, launches: Sequence[dict[str, Any]]
) -> tuple[Any, list[dict[str, Any]]]:
    """The kernel beneath the tuner, and its arguments once heuristics and defaults are applied."""
    kernel, given = tuner.fn, [{**tuner.nargs, **launch} for launch in launches]
    while isinstance(kernel, sys.modules["triton.runtime.autotuner"].Heuristics):
        for arguments in given:
            for name, heuristic in kernel.values.items():
                arguments[name] = heuristic(dict(arguments))
        kernel = kernel.fn
    parameters = inspect.signature(tuner.base_fn).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    return kernel, [defaults | arguments for arguments in given]


def _problem(tuner: Any, given: dict[str, Any]) -> str:
    """The tuner's own key, and what else in a launch may favour one candidate."""
    described = {"grid": given["grid"](given) if callable(given["grid"]) else given["grid"]}
    for name, value in given.items():
        if hasattr(value, "dtype"):
            strides = value.stride() if hasattr(value, "stride") else ()
            described[name] = str(value.dtype), tuple(getattr(value, "shape", ())), strides
        elif (
            name in tuner.keys
            or isinstance(value, str | None)
            or (isinstance(value, int) and abs(value) <= _LARGEST_COUNT)
        ):
            described[name] = value
    return _text(dict(sorted(described.items())))


def _compile_together(
    tuner: Any, launches: Sequence[dict[str, Any]], folder: Path, key: str
) -> list[Any]:
    """Compile each candidate, or give None for it. Workers that are here at once share them out."""

    def compiled(launch: dict[str, Any]) -> Any:
        with contextlib.suppress(Exception):  # the tuner meets the error again, and judges it
            return tuner.fn.run(*tuner.nargs.values(), **launch | {"warmup": True})
        return None

    with (folder / "claims").open("ab") as claims:
        for place, launch in enumerate(launches, start=int(key[:15], 16)):
            with contextlib.suppress(OSError):  # another worker has claimed it
                fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
                compiled(launch)
        return list(map(compiled, launches))


def _text(values: dict[str, Any]) -> str:
    text = ", ".join(f"{name}={value}" for name, value in values.items())
    return re.sub(" at 0x[0-9a-f]+", "", text)


def _write_once(file: Path, text: str) -> None:
    """Runs on other GPUs may share the folder, and the first one's choice stands."""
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
