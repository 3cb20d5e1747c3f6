"""A key for Triton's cache that covers all that a kernel reads, so that commits can share it.

Triton's own key leaves out constants that are read through a module, the bodies of `extern`
helpers, and which of its built-ins a name stands for. Ours holds the kernel's source and the
value behind each name in it, but no line numbers. If a name leads to anything but data, another
kernel or Triton itself, the key is the IR that the kernel gives, which is exact but slower to get.

The guard loads this file by its path, so it may import only the standard library.
"""

import ast
import contextlib
import copy
import fcntl
import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_LEAST_VERSION = (3, 2)
_PLAIN_TYPES = (type(None), bool, int, float, str, bytes)


class UnknownValueError(Exception):
    """A value that may do anything when the kernel is compiled, such as a Python function."""


def require_supported_triton() -> None:
    version = sys.modules["triton"].__version__
    if tuple(map(int, version.split(".")[:2])) < _LEAST_VERSION:
        least = ".".join(map(str, _LEAST_VERSION))
        raise RuntimeError(f"crucible-timer needs Triton {least} or later, and this is {version}")


def digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def describe(value: Any, kernels: list[Any] | None = None) -> object:
    """A kernel or a constant as plain data, which is equal only where they compile alike."""
    kernels = [] if kernels is None else kernels
    triton = sys.modules["triton"]
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, triton.language.constexpr):
        return "constexpr", describe(value.value, kernels)
    if type(value) in (tuple, list):
        return [describe(one, kernels) for one in value]
    if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        name = _full_name(value)
        home = getattr(value, "__globals__", {}).get("__name__", name)  # a wrapper borrows a name
        if all(one.startswith(("triton.", "math.")) for one in (name, home)) and "<" not in name:
            return name
    elif isinstance(value, triton.language.dtype | triton.language.PropagateNan):
        return repr(value)
    elif inspect.isfunction(function := getattr(value, "fn", None)):
        if _full_name(function).startswith("triton.language."):  # Triton's key has their files
            return _full_name(function)
        if isinstance(value, triton.JITFunction):
            return _describe_kernel(value, kernels)
    raise UnknownValueError


def _full_name(value: Any) -> str:
    if inspect.ismodule(value):
        return f"{value.__name__}."
    return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '<locals>')}"


def _describe_kernel(kernel: Any, kernels: list[Any]) -> object:
    for number, other in enumerate(kernels):
        if other is kernel:
            return "kernel", number
    kernels.append(kernel)
    function = kernel.fn
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope = kernel.__globals__ | {name: cell.cell_contents for name, cell in cells}
    read, assigned = _names_in(kernel.src)
    values = {}
    for first, *attributes in read:
        if first not in scope:
            continue
        value = scope[first]
        # Triton reads the global until the local is assigned, but allows no mere variable there.
        is_allowed = callable(value) or inspect.ismodule(value)
        if first in assigned and not (is_allowed or first in scope.get("__annotations__", ())):
            continue
        name = first
        while attributes and inspect.ismodule(value):
            name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0), None)
        values[name] = describe(value, kernels)
    parameters = [
        (
            str(one.annotation),
            one.default is not one.empty and [describe(one.default, kernels)],
        )
        for one in kernel.signature.parameters.values()
    ]
    return kernel.src, kernel.noinline, getattr(kernel, "debug", None), parameters, values


@functools.cache
def _names_in(source: str) -> tuple[list[tuple[str, ...]], set[str]]:
    """The dotted names that a function reads, its parameters aside, and the names it assigns."""
    function: Any = ast.parse(source).body[0]
    read: set[tuple[str, ...]] = set()
    assigned: set[str] = set()

    def visit(node: ast.AST, parameters: set[str], attributes: tuple[str, ...] = ()) -> None:
        if isinstance(node, ast.Attribute):
            visit(node.value, parameters, (node.attr, *attributes))
        elif not isinstance(node, ast.Name):
            for child in ast.iter_child_nodes(node):
                visit(child, parameters)
        elif isinstance(node.ctx, ast.Store):
            assigned.add(node.id)
            read.add((node.id,))  # as in `x += 1`
        elif node.id not in parameters:
            read.add((node.id, *attributes))

    for default in filter(None, (*function.args.defaults, *function.args.kw_defaults)):
        visit(default, set())
    for statement in function.body:
        visit(statement, {one.arg for one in function.args.args})
    return sorted(read), assigned


def install(compiler: Any) -> None:
    """Make Triton use our cache key.

    Call it with triton.compiler.compiler, before anything has imported names from that.
    """
    tritons_compile, tritons_hash = compiler.compile, compiler.ASTSource.hash

    def our_hash(source: Any) -> str:
        return getattr(source, "crucible_key", None) or tritons_hash(source)

    @functools.wraps(tritons_compile)
    def our_compile(src: Any, target: Any = None, options: Any = None, **others: Any) -> Any:
        require_supported_triton()
        run = functools.partial(tritons_compile, target=target, options=options, **others)
        if not isinstance(src, compiler.ASTSource):  # IR, which is keyed by its text
            return run(src)
        tritons_hash(src)  # which also checks the kernel, and notes the globals that must stay
        try:
            code = describe([src.fn, *src.constants.values()])
        except UnknownValueError:
            code = _ir_of(src, run)
        arguments = copy.copy(src)
        arguments.fn = SimpleNamespace(cache_key="")
        arguments.constants = dict.fromkeys(src.constants)
        override = (options or {}).get("ir_override")
        replacement = Path(override).read_bytes() if override else None
        src.crucible_key = digest([code, list(src.constants), tritons_hash(arguments), replacement])
        with _one_at_a_time(digest([src.crucible_key, target, options])):
            return run(src)

    compiler.compile, compiler.ASTSource.hash = our_compile, our_hash


class _GotIR(BaseException):
    """Ends a compilation after its first step."""


def _ir_of(source: Any, run: Any) -> str:
    def stop_after_ir(*arguments: Any, **options: Any) -> None:
        module = source.make_ir(*arguments, **options)
        raise _GotIR(module.str_nodebug() if hasattr(module, "str_nodebug") else str(module))

    probe = copy.copy(source)
    probe.crucible_key, probe.make_ir = "never stored", stop_after_ir
    try:
        run(probe)
    except _GotIR as got:
        return str(got)
    raise RuntimeError("Triton compiled a kernel without making its IR")


@contextlib.contextmanager
def _one_at_a_time(key: str) -> Iterator[None]:
    """Workers reach a kernel together. One compiles it, and the others find it in the cache."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, KeyError):  # without the lock, each compiles it
            folder = Path(os.environ["TRITON_CACHE_DIR"], "crucible")
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context((folder / key).open("a+b", buffering=0))
            if not file.tell():  # once it is compiled, its readers need not queue
                fcntl.lockf(file, fcntl.LOCK_EX)
                stack.callback(file.truncate, 1)
        yield
