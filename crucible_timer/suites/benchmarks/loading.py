"""Inside a worker: finding a case through asv_runner, setting it up and tearing it down."""

import ast
import contextlib
import functools
import importlib
import inspect
import math
import operator
import pickle
import re
import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from asv_runner._aux import update_sys_path
from asv_runner.benchmarks.mark import SkipNotImplemented
from asv_runner.discovery import get_benchmark_from_name

from crucible_timer.errors import CrucibleError
from crucible_timer.model.amounts import LARGEST
from crucible_timer.model.case import VALUE, Case
from crucible_timer.redaction import redact_axes
from crucible_timer.suites.suite import Ready, WrongAnswerError
from crucible_timer.timing.workload import Workload

_SOURCES_OF_A_METHOD = 3  # the function, its instance and its module
_CACHE_FILE = Path("cache.pickle")


def attribute(benchmark: Any, name: str, default: Any = None) -> Any:
    """Look an attribute up as asv does: on the function, then the class, then the module."""
    for source in benchmark._attr_sources:
        value = getattr(source, name, default)
        if hasattr(source, name) and not inspect.ismodule(value):
            return value
    return default


def stable_params(benchmark: Any) -> list[list[str]]:
    """Give the parameters' reprs without addresses. asv removes only one that ends a repr."""
    axes = []
    for axis in redact_axes(benchmark.param_names, benchmark.params):
        reprs = [re.sub(" at 0x[0-9a-fA-F]+(?=>)", "", text) for text in axis]
        axes.append(
            [
                f"{text} ({reprs[:index].count(text)})" if reprs.count(text) > 1 else text
                for index, text in enumerate(reprs)
            ]
            if len(set(reprs)) < len(reprs)
            else reprs
        )
    return axes


def loops_position(benchmark: Any) -> int | None:
    """Where a benchmark that times its own loop takes the count."""
    names = list(inspect.signature(benchmark.func).parameters)
    arguments = len(benchmark.params) + (benchmark.setup_cache_key is not None)
    takes_loops = "loops" in names and "loops" not in benchmark.param_names
    spare = len(names) > arguments or (len(names) == arguments and benchmark.setup_cache_key)
    return names.index("loops") if takes_loops and spare else None


def module_of(root: Path, case: Case) -> str:
    parts = case.benchmark.split(".")
    for length in (len(parts) - 1, len(parts) - 2):
        path = root.joinpath(*parts[: max(length, 0)])
        if length > 0 and (path.with_suffix(".py").is_file() or path.is_dir()):
            return ".".join([root.name, *parts[:length]])
    return root.name


@functools.cache
def import_module(root: Path, name: str) -> None:
    update_sys_path(str(root))
    with _not_implemented_skips():
        importlib.import_module(name)


def run_opening_imports(root: Path, benchmark: str) -> None:
    """Run the import statements with which the benchmark's first `setup` begins.

    Nothing of a case's has run before them, so a side's server can run them for all its workers.
    """
    if not (setup := next(iter(_whole(root, benchmark)[0]._setups), None)):
        return
    # An import that fails here fails again in the worker, which reports it for its case.
    with contextlib.suppress(Exception):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(setup))).body
        # A decorator, such as mock.patch, would come before them.
        if isinstance(definition, ast.FunctionDef) and not definition.decorator_list:
            module = ast.Module(list(_opening_imports(definition.body)), [])
            exec(compile(module, inspect.getfile(setup), "exec"), setup.__globals__, {})


def _opening_imports(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            yield statement
        elif isinstance(statement, ast.Try):
            yield from _opening_imports(statement.body)
            return
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            return


def fill_cache(root: Path, case: Case) -> None:
    with _not_implemented_skips():
        cache = get_benchmark_from_name(str(root), case.benchmark).do_setup_cache()
    _CACHE_FILE.write_bytes(pickle.dumps(cache))


def _ready(copies: list[Any]) -> Ready:
    """Make a case's workload and hooks.

    `copies` are asv's benchmark objects after `setup`, one for each set of buffers.
    """
    first = copies[0]
    workload = Workload(
        calls=[_timed_call(copy) for copy in copies],
        resets=[reset for copy in copies if (reset := _hook(copy, "reset"))],
        times_own_loop=loops_position(first) is not None,
    )
    inputs = {"self": getattr(first.func, "__self__", None), "params": first._build_params()}
    return Ready(
        workload, functools.partial(_check, first), functools.partial(_work, first), inputs
    )


def _value(benchmark: Any) -> float:
    """Run a `track_*`, `peakmem_*` or `mem_*` benchmark, and give the value to store."""
    found = benchmark.run(*benchmark._build_params())
    try:
        value = float(statistics.median(found["samples"]) if isinstance(found, dict) else found)
    except (TypeError, ValueError, KeyError, OverflowError):
        value = math.inf
    if math.isnan(value):
        raise SkipNotImplemented("it returned NaN")
    if abs(value) >= LARGEST:
        raise CrucibleError(f"it returned {found!r:.60}, but must return a finite number")
    return value


def _check(benchmark: Any) -> None:
    check = _hook(benchmark, "check")
    try:
        is_no = _says_no(check()) if check else False
    except SkipNotImplemented:
        raise
    except Exception as error:
        raise WrongAnswerError from error
    if is_no:
        raise WrongAnswerError("wrong answer: check returned False")


def _work(benchmark: Any, name: str) -> float | None:
    """Read `bytes_moved` or `flops`, which may be a method or a number."""
    hook = _hook(benchmark, name)
    stated = hook() if hook else attribute(benchmark, name)
    if stated is None:
        return None
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if 0 <= float(stated) < math.inf:
            return float(stated)
    raise CrucibleError(f"{name} is {stated!r:.60}, but must be a number that is not negative")


@contextlib.contextmanager
def set_up(root: Path, case: Case) -> Iterator[Ready]:
    copies = []
    try:
        for _ in range(case.copies):
            copy = _load(root, case)
            try:
                with _not_implemented_skips():
                    for setup in copy._setups:
                        setup(*copy._build_params())
            except SkipNotImplemented:
                copies.append(copy)  # asv tears a skipped case down too
                raise
            copies.append(copy)
        is_value = case.method.clock == VALUE
        yield Ready(Workload([functools.partial(_value, copy)])) if is_value else _ready(copies)
    except BaseException:
        for copy in copies:
            with contextlib.suppress(Exception):  # the first error is the one to report
                copy.do_teardown()
        raise
    for copy in copies:
        copy.do_teardown()


def _load(root: Path, case: Case) -> Any:
    """Make asv's object for one case, in a time that does not grow with the number of cases."""
    whole, values = _whole(root, case.benchmark)
    # By value: parameters that come from the project may differ from commit to commit.
    if len(case.params) != len(values) or not all(map(operator.contains, values, case.params)):
        raise SkipNotImplemented(
            "these parameters do not exist at this commit, or params differ from process to process"
        )
    params = tuple(map(operator.getitem, values, case.params))
    if params in whole._skip_tuples:
        raise SkipNotImplemented("these parameters are listed in skip_params")
    function, sources = whole.func, list(whole._attr_sources)
    if len(sources) == _SOURCES_OF_A_METHOD:  # each case gets an instance of its own
        sources[1] = type(sources[1])()
        sources[0] = function = getattr(sources[1], _method_name(whole))
    # asv would spell out every value of every axis again.
    only_this = SimpleNamespace(params=[[value] for value in params])
    benchmark = type(whole)(whole.name, function, [only_this, *sources])
    benchmark.set_param_idx(0)
    if benchmark.setup_cache_key is not None:
        benchmark.set_cache(pickle.loads(_CACHE_FILE.read_bytes()))
    return benchmark


@functools.cache
def _whole(root: Path, name: str) -> tuple[Any, list[dict[str, Any]]]:
    """Load asv's object for all of a benchmark's cases, and each axis's values by their reprs."""
    benchmark = get_benchmark_from_name(str(root), name)
    axes = zip(stable_params(benchmark), benchmark._params, strict=True)
    return benchmark, [dict(zip(reprs, values, strict=True)) for reprs, values in axes]


def _method_name(benchmark: Any) -> str:
    instance = benchmark._attr_sources[1]
    named = benchmark.name.rpartition(".")[2]
    is_its = getattr(instance, named, None) == benchmark.func  # unless `benchmark_name` is set
    return named if is_its else benchmark.func.__name__


def _says_no(answer: Any) -> bool:
    """Whether `check` returned False, or an array of truth values with a False in it."""
    return answer is False or ("bool" in str(getattr(answer, "dtype", "")) and not answer.all())


def _hook(benchmark: Any, name: str) -> Callable[[], Any] | None:
    hook = attribute(benchmark, name)
    return functools.partial(hook, *benchmark._build_params()) if callable(hook) else None


def _timed_call(benchmark: Any) -> Callable[..., Any]:
    function, params = benchmark.func, benchmark._build_params()
    position = loops_position(benchmark)
    if position is None:
        return functools.partial(function, *params) if params else function
    if position >= len(params):
        return lambda loops: function(*params, loops=loops)
    return lambda loops: function(*params[:position], loops, *params[position:])


@contextlib.contextmanager
def _not_implemented_skips() -> Iterator[None]:
    """Turn NotImplementedError into a skip, as asv does before the timed call."""
    try:
        yield
    except NotImplementedError as error:
        raise SkipNotImplemented(str(error)) from error
