"""The few CUDA driver calls that torch does not offer, or that must work without torch."""

import contextlib
import ctypes
import functools
import os
import uuid
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_uint32, c_void_p
from enum import IntEnum

from crucible_timer.timing.workload import CannotTimeError

_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_NON_BLOCKING_STREAM = 1
_LAZY_PEER_ACCESS = 1


class DriverError(RuntimeError):
    """A driver call failed. The message is CUDA's own."""


class DriverCall(ctypes.Structure):
    """One call of the driver, as CUPTI shows it to a callback."""

    _fields_ = [
        *(("has_returned", c_int), ("api", c_char_p), ("parameters", c_void_p)),
        *(("status", POINTER(c_int)), ("symbol", c_char_p), ("context", c_void_p)),
        *(("context_id", c_uint32), ("scratch", c_void_p), ("correlation", c_uint32)),
    ]


class Attribute(IntEnum):
    """Values of CUdevice_attribute."""

    SM_CLOCK_KHZ = 13
    MULTIPROCESSORS = 16
    COMPUTE_MODE = 20  # 0 lets processes share the GPU
    MEMORY_CLOCK_KHZ = 36
    MEMORY_BUS_BITS = 37
    L2_BYTES = 38
    CAPABILITY_MAJOR = 75
    CAPABILITY_MINOR = 76


@functools.cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(_LIBRARY)
    except OSError:
        return None


def _call(name: str, *arguments: object) -> None:
    cuda = library()
    if cuda is None:
        raise CannotTimeError(f"{_LIBRARY} was not found. Install NVIDIA's driver")
    if status := getattr(cuda, name)(*arguments):
        text = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(text))
        raise DriverError(f"CUDA error: {(text.value or b'unknown').decode()} ({name}: {status})")


def _integer(name: str, *arguments: object) -> int:
    value = ctypes.c_int()
    _call(name, ctypes.byref(value), *arguments)
    return value.value


def is_installed() -> bool:
    return library() is not None


def has_gpu() -> bool:
    """Whether the driver has a GPU.

    Starts the driver, though no context. A child forked after this cannot use CUDA.
    """
    cuda = library()
    return cuda is not None and cuda.cuInit(0) == 0 and _integer("cuDeviceGetCount") > 0


def attribute(index: int, which: Attribute) -> int:
    return _integer("cuDeviceGetAttribute", int(which), _integer("cuDeviceGet", index))


def device_name(index: int) -> str:
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), _integer("cuDeviceGet", index))
    return name.value.decode(errors="replace")


def device_uuid(index: int) -> str:
    """The UUID as NVML and CUDA_VISIBLE_DEVICES write it: "GPU-...", or "MIG-..." for a slice."""
    whole = own = _uuid("cuDeviceGetUuid", index)
    if hasattr(library(), "cuDeviceGetUuid_v2"):  # since CUDA 11.4; it tells slices apart
        own = _uuid("cuDeviceGetUuid_v2", index)
        if own != whole or " MIG " in device_name(index):
            return f"MIG-{own}"
    return f"GPU-{own}"


def _uuid(name: str, index: int) -> uuid.UUID:
    raw = ctypes.create_string_buffer(16)
    _call(name, raw, _integer("cuDeviceGet", index))
    return uuid.UUID(bytes=raw.raw)


def devices_in_use() -> list[int]:
    """The GPUs on which this process has a context. The driver must have been started."""
    count = _integer("cuDeviceGetCount") if is_installed() else 0
    return [index for index in range(count) if _has_context(index)]


def _has_context(index: int) -> bool:
    device, flags, active = _integer("cuDeviceGet", index), ctypes.c_uint(), ctypes.c_int()
    _call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
    return bool(active.value)


def cuda_version() -> str:
    """The newest CUDA that the driver supports."""
    version = _integer("cuDriverGetVersion")
    return f"{version // 1000}.{version % 1000 // 10}"


def _current_context() -> ctypes.c_void_p:
    """Null where this thread has none, or the driver has not been started."""
    context = ctypes.c_void_p()
    if cuda := library():
        cuda.cuCtxGetCurrent(ctypes.byref(context))
    return context


def is_in_use() -> bool:
    return bool(_current_context())


def synchronize_current_context() -> None:
    if _current_context():
        _call("cuCtxSynchronize")


def create_stream() -> int:
    stream = ctypes.c_void_p()
    _call("cuStreamCreate", ctypes.byref(stream), _NON_BLOCKING_STREAM)
    return stream.value or 0


def load_kernel(ptx: str, name: str) -> ctypes.c_void_p:
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    _call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
    _call("cuModuleGetFunction", ctypes.byref(kernel), module, name.encode())
    return kernel


def launch(kernel: ctypes.c_void_p, blocks: int, stream: int, address: int) -> None:
    """Launch a kernel whose only argument is an address on the GPU, with one thread a block."""
    argument = ctypes.c_void_p(address)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(argument))
    grid, block, shared_bytes = (blocks, 1, 1), (1, 1, 1), 0
    on = ctypes.c_void_p(stream)
    _call("cuLaunchKernel", kernel, *grid, *block, shared_bytes, on, arguments, None)


def release_persisting_lines() -> None:
    """Make pinned L2 lines ordinary. Cards that cannot pin lines refuse, which is as good."""
    if reset := getattr(library(), "cuCtxResetPersistingL2Cache", None):
        reset()


def can_make_context_wait() -> bool:
    return hasattr(library(), "cuCtxWaitEvent")  # since CUDA 12.5


def make_context_wait(event: int) -> None:
    """Hold later work on every stream of the current context until the event has fired."""
    _call("cuCtxWaitEvent", _current_context(), ctypes.c_void_p(event))


class _IpcHandle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


def share_memory(address: int) -> tuple[bytes, int]:
    """A handle by which another process can open this allocation, and the address's offset."""
    start, size, handle = ctypes.c_uint64(), ctypes.c_size_t(), _IpcHandle()
    found = ctypes.byref(start), ctypes.byref(size)
    _call("cuMemGetAddressRange_v2", *found, ctypes.c_uint64(address))
    _call("cuIpcGetMemHandle", ctypes.byref(handle), start)
    return bytes(handle), address - start.value


@contextlib.contextmanager
def shared_memory(handle: bytes) -> Iterator[int]:
    """The address, in this process, of another one's allocation."""
    start, opened = ctypes.c_uint64(), _IpcHandle.from_buffer_copy(handle)
    _call("cuIpcOpenMemHandle_v2", ctypes.byref(start), opened, _LAZY_PEER_ACCESS)
    try:
        yield start.value
    finally:
        synchronize_current_context()
        _call("cuIpcCloseMemHandle", start)
