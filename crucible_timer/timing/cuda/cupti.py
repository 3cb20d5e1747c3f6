"""CUPTI through ctypes: a callback for each driver call, and the GPU's timestamps for its work.

CUPTI takes one subscriber, and torch's profiler would be one. So a process that has subscribed
gets its timestamps here too.
"""

import contextlib
import ctypes
import importlib
import re
import struct
import threading
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from dataclasses import replace
from pathlib import Path
from typing import Any

from crucible_timer.model.record import Kernel
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.cuda.driver import DriverCall
from crucible_timer.timing.cuda.machine_code import Modules
from crucible_timer.timing.cuda.symbols import readable_name
from crucible_timer.timing.device import Activity, NoProfilerError

_DRIVER_API, _RESOURCE = 1, 3
_MODULE_LOADED = 6
_MODULE_LOADS = (18, 19, 20, 21)  # cuModuleLoad, ...Data, ...DataEx and ...FatBinary
_COPY, _MEMSET, _KERNEL = 1, 2, 10
# Start, end, device, stream and correlation. These fields have kept their places since CUDA 9.
_KERNEL_FIELDS, _COPY_FIELDS = struct.Struct("<16xQQ8xI4xI40xI"), struct.Struct("<16xQQI4xII")
# Registers, grid, block, static and dynamic shared memory, and local memory for each thread.
_KERNEL_SHAPE = struct.Struct("<6xH44x6i3I")
_KERNEL_NAME_AT = 104
_BUFFER_BYTES = 1 << 20
_MOST_DRIVER_CALLS = 1_200
_EVENT_WITHOUT_TIMING = 2


class _Module(ctypes.Structure):
    _fields_ = [("id", c_uint32), ("size", c_size_t), ("cubin", c_void_p)]


class _Resource(ctypes.Structure):
    _fields_ = [("context", c_void_p), ("stream", c_void_p), ("module", POINTER(_Module))]


class Subscription:
    """This process's one connection to CUPTI.

    Make it before CUDA starts, so that it sees every module load.
    """

    def __init__(self) -> None:
        self._library = loaded_library()
        self.modules = Modules()
        self._listener: Callable[[DriverCall], None] | None = None
        self._is_inside = threading.local()
        self._buffers: dict[int, Any] = {}
        self._spare: list[Any] = []
        self._activities: list[tuple[int, Activity]] = []
        self._handle = c_void_p()
        # CUPTI holds only the addresses of these.
        self._callbacks = (
            CFUNCTYPE(None, c_void_p, c_int, c_uint32, c_void_p)(self._on_event),
            CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(self._lend),
            CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(self._read_buffer),
        )
        self._call("cuptiSubscribe", ctypes.byref(self._handle), self._callbacks[0], None)
        self._call("cuptiEnableCallback", 1, self._handle, _RESOURCE, _MODULE_LOADED)
        self._before_tuning: Callable[[], None] | None = None
        self.saw_tuning = False
        self._timer_calls = self._numbers_of(b"cuEventCreate", b"cuEventElapsedTime")
        self._listen_to_all(False)

    def close(self) -> None:
        self._call("cuptiUnsubscribe", self._handle)

    def watch_for_tuning(self, before_tuning: Callable[[], None]) -> None:
        """Notice an autotuner, by the events that it makes and then reads the times of."""
        self._before_tuning, self.saw_tuning = before_tuning, False

    def stop_watching(self) -> bool:
        """Gives whether a tuner was seen."""
        self._before_tuning = None
        return self.saw_tuning

    @contextlib.contextmanager
    def listening(self, listener: Callable[[DriverCall], None]) -> Iterator[None]:
        """`listener` hears each driver call of any thread, as it returns. It must not raise."""
        self._listener = listener
        self._listen_to_all(True)
        try:
            yield
        finally:
            self._listen_to_all(False)
            self._listener = None

    @contextlib.contextmanager
    def timing(self) -> Iterator[list[tuple[int, Activity]]]:
        """After the block, the list has the GPU's work, each with its driver call's number."""
        activities: list[tuple[int, Activity]] = []
        self._activities = activities
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks[1:])
        for kind in (_COPY, _MEMSET, _KERNEL):
            self._call("cuptiActivityEnable", kind)
        try:
            yield activities
            runtime.drain()
        finally:
            self._library.cuptiActivityFlushAll(1)
            for kind in (_COPY, _MEMSET, _KERNEL):
                self._library.cuptiActivityDisable(kind)
        activities.sort(key=lambda one: (one[0], one[1].start_ns))

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            text = c_char_p()
            self._library.cuptiGetResultString(status, ctypes.byref(text))
            raise NoProfilerError(f"{name} gives {(text.value or b'an error').decode()}")

    def _numbers_of(self, *prefixes: bytes) -> list[int]:
        """Each CUDA may add a version of a call, under a new number."""
        name, ask = c_char_p(), self._library.cuptiGetCallbackName
        return [
            number
            for number in range(1, _MOST_DRIVER_CALLS)
            if not ask(_DRIVER_API, number, ctypes.byref(name))
            and (name.value or b"").partition(b"_")[0] in prefixes
        ]

    def _listen_to_all(self, is_on: bool) -> None:
        self._call("cuptiEnableDomain", int(is_on), self._handle, _DRIVER_API)
        for event in (*_MODULE_LOADS, *self._timer_calls):
            self._call("cuptiEnableCallback", 1, self._handle, _DRIVER_API, event)

    def _on_event(self, _: int, domain: int, event: int, address: int) -> None:
        if domain == _RESOURCE:
            module = _Resource.from_address(address).module.contents
            self.modules.note_cubin(ctypes.string_at(module.cubin, module.size))
            return
        call = DriverCall.from_address(address)
        if event in _MODULE_LOADS:
            self.modules.note_load(call)
        elif self._before_tuning and event in self._timer_calls and not call.has_returned:
            if call.api != b"cuEventCreate":
                self.saw_tuning = True
            elif not c_uint32.from_address(call.parameters + 8).value & _EVENT_WITHOUT_TIMING:
                self._before_tuning()
        if self._listener and call.has_returned and not getattr(self._is_inside, "now", False):
            self._is_inside.now = True  # the listener asks the driver questions of its own
            self._listener(call)
            self._is_inside.now = False

    def _lend(self, buffer: Any, size: Any, most_records: Any) -> None:
        memory = self._spare.pop() if self._spare else (ctypes.c_uint64 * (_BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(memory)] = memory
        buffer[0], size[0], most_records[0] = ctypes.addressof(memory), _BUFFER_BYTES, 0

    def _read_buffer(self, _: int, __: int, buffer: int, ___: int, filled: int) -> None:
        record = c_void_p()
        arguments = c_void_p(buffer), c_size_t(filled), ctypes.byref(record)
        while filled and not self._library.cuptiActivityGetNextRecord(*arguments):
            assert record.value
            kind = c_uint32.from_address(record.value).value
            fields = _KERNEL_FIELDS if kind == _KERNEL else _COPY_FIELDS
            start, end, device, stream, number = fields.unpack(
                ctypes.string_at(record, fields.size)
            )
            name = "Memcpy" if kind == _COPY else "Memset"
            activity = Activity(name, device, stream, start, end)
            if kind == _KERNEL:
                activity = _as_kernel(activity, record.value)
            self._activities.append((number, activity))
        if (memory := self._buffers.pop(buffer, None)) is not None:
            self._spare.append(memory)  # a new one takes a millisecond


def _as_kernel(activity: Activity, record: int) -> Activity:
    symbol = (c_char_p.from_address(record + _KERNEL_NAME_AT).value or b"").decode(errors="replace")
    fields = _KERNEL_SHAPE.unpack(ctypes.string_at(record, _KERNEL_SHAPE.size))
    registers, *shape, static_bytes, dynamic_bytes, local_bytes = fields
    grid, block = tuple(shape[:3]), tuple(shape[3:])
    kernel = Kernel(grid, block, static_bytes + dynamic_bytes, registers, local_bytes, 0, 0.0)
    return replace(activity, name=readable_name(symbol), symbol=symbol, kernel=kernel)


subscription: Subscription | None = None
why_not_subscribed = "records are taken only in a survey"


def subscribe() -> None:
    """Subscribe for the rest of this process, which must time nothing. A failure is only noted."""
    global subscription, why_not_subscribed
    try:
        subscription = Subscription()
    except NoProfilerError as error:
        why_not_subscribed = str(error)


def loaded_library() -> ctypes.CDLL:
    """The CUPTI that torch has loaded, since two in one process would fight."""
    with contextlib.suppress(ImportError, OSError):
        importlib.import_module("torch")
        if found := re.search(r"/.*libcupti[^/\n]*", Path("/proc/self/maps").read_text()):
            return ctypes.CDLL(found[0])
    raise NoProfilerError("this torch comes without CUPTI")
