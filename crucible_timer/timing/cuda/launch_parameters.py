"""One kernel launch, read from the driver call's parameters while CUPTI holds the call."""

import ctypes
import itertools
import math
import re
import struct
import sys
from ctypes import POINTER, byref, c_int, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from crucible_timer.model.record import Argument, Kernel
from crucible_timer.timing.cuda import driver
from crucible_timer.timing.cuda.driver import DriverCall
from crucible_timer.timing.cuda.machine_code import Code, Modules
from crucible_timer.timing.cuda.symbols import parameter_types
from crucible_timer.timing.source_lines import frames_from

_STATIC_SHARED, _LOCAL_BYTES, _REGISTERS, _CARVEOUT = 1, 3, 4, 9  # CUfunction_attribute
_THREADS_PER_SM = 39  # CUdevice_attribute
_INVALID_HANDLE = 400
_WARP = 32
_ATTRIBUTE_BYTES = 72
# The bytes that each launch attribute uses of its union. The rest is garbage.
_ATTRIBUTE_VALUE_BYTES = {0: 0, 2: 4, 3: 4, 4: 12, 5: 4, 6: 4, 8: 4, 9: 2, 10: 4, 11: 12, 14: 4}
_CLUSTER, _SWITCHES = 4, {2: "a cooperative grid", 6: "programmatic dependent launch"}
_NUMBER_FORMATS = {
    **dict.fromkeys(("int", "i32", "u32", "unsigned int"), "<i"),
    **dict.fromkeys(("long", "long long", "i64", "u64", "unsigned long"), "<q"),
    **dict.fromkeys(("float", "fp32"), "<f"),
    **dict.fromkeys(("double", "fp64"), "<d"),
    **dict.fromkeys(("bool", "i1", "u1"), "<?"),
}


class _Launch(ctypes.Structure):
    _fields_ = [
        *(("function", c_void_p), ("shape", c_uint32 * 7), ("stream", c_void_p)),
        *(("arguments", POINTER(c_void_p)), ("extra", POINTER(c_void_p))),
    ]


class _Config(ctypes.Structure):
    _fields_ = [
        *(("shape", c_uint32 * 7), ("stream", c_void_p)),
        *(("attributes", c_void_p), ("attribute_count", c_uint32)),
    ]


class _LaunchEx(ctypes.Structure):
    _fields_ = [
        *(("config", POINTER(_Config)), ("function", c_void_p)),
        *(("arguments", POINTER(c_void_p)), ("extra", POINTER(c_void_p))),
    ]


class LaunchParameter(NamedTuple):
    name: str
    data: bytes
    number: str | None  # where the kernel's signature says that it is one


@dataclass(frozen=True)
class Launch:
    symbol: str
    stream: int
    kernel: Kernel  # so far without its arguments
    code: Code | None
    parameters: list[LaunchParameter]
    constants: list[Argument]
    settings: bytes
    gaps: list[str]


def _cuda() -> ctypes.CDLL:
    cuda = driver.library()
    assert cuda
    return cuda


def is_card_memory(address: int) -> bool:
    size = c_size_t()
    return not _cuda().cuMemGetAddressRange_v2(byref(c_void_p()), byref(size), c_void_p(address))


def read_launch(call: DriverCall, modules: Modules) -> Launch:
    cuda, symbol = _cuda(), call.symbol.decode(errors="replace")
    is_extended = call.api.startswith(b"cuLaunchKernelEx")
    launch: Any = (_LaunchEx if is_extended else _Launch).from_address(call.parameters)
    config = launch.config.contents if is_extended else launch
    function, module, fitting = c_void_p(launch.function), c_void_p(), c_int()
    if is_recent := hasattr(cuda, "cuFuncGetParamInfo"):
        status = cuda.cuFuncGetParamInfo(function, c_size_t(0), *_two_sizes()[1])
    else:
        status = cuda.cuFuncGetAttribute(byref(c_int()), _REGISTERS, function)
    if status == _INVALID_HANDLE:
        cuda.cuKernelGetFunction(byref(function), c_void_p(launch.function))  # the runtime's kind

    def attribute(which: int) -> int:
        value = c_int()
        cuda.cuFuncGetAttribute(byref(value), which, function)
        return value.value

    grid, block, shared_bytes = config.shape[:3], config.shape[3:6], config.shape[6]
    threads, most_threads, device = math.prod(block), c_int(), c_int()
    cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(
        byref(fitting), function, threads, c_size_t(shared_bytes)
    )
    cuda.cuCtxGetDevice(byref(device))
    cuda.cuDeviceGetAttribute(byref(most_threads), _THREADS_PER_SM, device)
    cuda.cuFuncGetModule(byref(module), function)
    code = modules.code_of(symbol, module.value or 0)
    kernel = Kernel(
        grid=tuple(grid),
        block=tuple(block),
        shared_bytes=shared_bytes + attribute(_STATIC_SHARED),
        registers=attribute(_REGISTERS),
        local_bytes=attribute(_LOCAL_BYTES),
        blocks_per_sm=fitting.value,
        occupancy=fitting.value * math.ceil(threads / _WARP) * _WARP / most_threads.value,
        code=code.hash if code else "",
        instructions=code.instructions if code else 0,
    )
    attributes = _launch_attributes(config) if is_extended else []
    settings = b"".join(bytes([kind]) + value for kind, value in attributes)
    gaps = [f"launch attribute {one}" for one, _ in attributes if one not in _ATTRIBUTE_VALUE_BYTES]
    kernel = replace(
        kernel, attributes=tuple(filter(None, itertools.starmap(_in_words, attributes)))
    )
    gaps += code.gaps if code else ["a kernel whose machine code was not seen"]
    signature, constants = _signature(symbol)
    parameters = _parameters(_parameter_bytes(launch, function), signature) if is_recent else []
    if not is_recent:
        gaps.append("kernels' arguments, which need a driver for CUDA 12.4 or later")
    settings += struct.pack("<i", attribute(_CARVEOUT))
    return Launch(symbol, config.stream or 0, kernel, code, parameters, constants, settings, gaps)


def _two_sizes() -> tuple[c_size_t, tuple[object, object]]:
    """A place for a parameter's size, and the two arguments by which the driver fills it."""
    size = c_size_t()
    return size, (byref(c_size_t()), byref(size))


def _parameter_bytes(launch: Any, function: c_void_p) -> list[bytes]:
    if not launch.arguments and launch.extra:  # cuBLAS packs them: 1, buffer, 2, &size, 0
        extra = {launch.extra[index]: launch.extra[index + 1] for index in (0, 2)}
        return [ctypes.string_at(extra[1], c_size_t.from_address(extra[2]).value)]
    found: list[bytes] = []
    size, places = _two_sizes()
    ask = _cuda().cuFuncGetParamInfo
    while launch.arguments and not ask(function, c_size_t(len(found)), *places):
        found.append(ctypes.string_at(launch.arguments[len(found)], size.value))
    return found


def _parameters(values: list[bytes], signature: list[tuple[str, str]]) -> list[LaunchParameter]:
    parameters = []
    for index, data in enumerate(values):
        name, kind = signature[index] if index < len(signature) else ("", "")
        layout = _NUMBER_FORMATS.get(kind or ("int" if not signature else ""))
        fits = layout and struct.calcsize(layout) == len(data)
        (number,) = struct.unpack(layout, data) if layout and fits else [None]
        text = f"{number:.9g}" if isinstance(number, float) else str(number) if fits else None
        parameters.append(LaunchParameter(name or f"argument {index + 1}", data, text))
    return parameters


def _signature(symbol: str) -> tuple[list[tuple[str, str]], list[Argument]]:
    """Each parameter's name and type as far as they are known, and Triton's constants."""
    for frame in itertools.islice(frames_from(sys._getframe()), 12):
        if (
            frame.f_globals.get("__name__") == "triton.runtime.jit"
            and frame.f_code.co_name == "run"
        ):
            types, given = frame.f_locals["kernel"].src.signature, frame.f_locals["bound_args"]
            constants = [
                Argument(name, repr(value), is_constant=True)
                for name, value in given.items()
                if types.get(name, "constexpr") == "constexpr"
                and isinstance(value, int | float | str)
            ]
            passed = [(name, kind) for name, kind in types.items() if kind != "constexpr"]
            # A tuple or a descriptor becomes several parameters, so the names after it would slip.
            plain = itertools.takewhile(lambda one: re.fullmatch(r"\*?\w+", str(one[1])), passed)
            return [*plain, ("", "")], constants
    return [("", kind) for kind in parameter_types(symbol)], []


def _launch_attributes(config: _Config) -> list[tuple[int, bytes]]:
    """Each attribute's id and the bytes of its value."""
    found = []
    for index in range(config.attribute_count):
        data = ctypes.string_at(config.attributes + index * _ATTRIBUTE_BYTES, _ATTRIBUTE_BYTES)
        found.append((data[0], data[8 : 8 + _ATTRIBUTE_VALUE_BYTES.get(data[0], 0)]))
    return found


def _in_words(kind: int, value: bytes) -> str | None:
    """What an attribute asks for, if that is notable and not the default."""
    if kind == _CLUSTER and (blocks := math.prod(struct.unpack("<3I", value))) > 1:
        return f"clusters of {blocks} blocks"
    return _SWITCHES.get(kind) if any(value) else None
