"""What a kernel's mangled name tells: a name to show, and the types of its parameters."""

import ctypes
import functools
import re

_ANONYMOUS = "(anonymous namespace)::"
# torch's generic kernels differ only in the operation that they are given.
_OPERATION = re.compile(r"\w*(?:Functor|_kernel|Kernel|Ops?\b|_functor|(?<=launch)_\w+)\w*")
_WRAPPERS = re.compile(r"gpu_(reduce_)?kernel\w*|(Binary|[AB]?Unary)Functor|ReduceOp|\w+_t")
_FLOAT_TYPE = re.compile(
    r"\b(double|float|_*[Hh]alf(?:_t)?|\w*[Ff]loat16(?:_t)?|\w*\d_e\dm\d\w*)\b"
)


@functools.cache
def demangled(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode()


def readable_name(symbol: str) -> str:
    """A kernel's short name, such as `vectorized_elementwise_kernel<CUDAFunctor_add>`."""
    full = demangled(symbol).replace(_ANONYMOUS, "").removeprefix("void ")
    if full == symbol and not full.endswith(")"):  # torch's profiler gives demangled names
        return symbol
    full = full[: _opening_of_last(full)]
    if full.startswith("std::enable_if"):  # a return type
        full = full.partition("::type ")[2] or full
    path, _, template = full.partition("<")
    name = path.rpartition("::")[2]
    hints = [hint for hint in _OPERATION.findall(template) if not _WRAPPERS.fullmatch(hint)]
    if re.fullmatch(r"Kernel\d?", name):  # CUTLASS's, whose parameter says all
        hints = re.findall(r"\w+", template)
    return f"{name}<{hints[0]}>" if hints else name


def float_types(symbol: str) -> list[str]:
    """The floating-point types that a C++ kernel is made for, which its short name leaves out."""
    return sorted(set(_FLOAT_TYPE.findall(demangled(symbol).partition("<")[2])))


def parameter_types(symbol: str) -> list[str]:
    """The types of a kernel's parameters. Empty where the name is not mangled."""
    full = demangled(symbol)
    listed = full[_opening_of_last(full) + 1 : -1]
    while (flat := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}", "#", listed)) != listed:
        listed = flat
    return listed.split(", ") if listed else []


def _opening_of_last(text: str) -> int:
    """Where the parenthesis that ends the text was opened; the text's length if none ends it."""
    depth = 0
    for index in reversed(range(len(text) if text.endswith(")") else 0)):
        depth += {")": 1, "(": -1}.get(text[index], 0)
        if depth == 0:
            return index
    return len(text)
