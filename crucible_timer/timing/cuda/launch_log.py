"""Every launch of a process, summed as CUPTI hands its buffers over, so memory stays bounded."""

import bisect
import contextlib
import ctypes
import functools
import re
import struct
import threading
from collections import Counter
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import replace
from typing import Any

from crucible_timer.model.program import COPY, COPY_IN, COPY_OUT, MEMSET, SYNC, ProgramRun, Variant
from crucible_timer.model.record import DATA_TYPE, Argument
from crucible_timer.timing.cuda import cupti, runtime
from crucible_timer.timing.cuda.driver import DriverCall
from crucible_timer.timing.cuda.launch_parameters import read_launch
from crucible_timer.timing.cuda.symbols import float_types, readable_name
from crucible_timer.timing.device import NoProfilerError
from crucible_timer.timing.source_lines import calling_line

_COPY, _MEMSET, _KERNEL, _PEER_COPY = _KINDS = 1, 2, 10, 22  # CUpti_ActivityKind
# Of CUpti_ActivityKernel9 and 10: start, end, grid, block and the address of the name.
_KERNEL_FIELDS = struct.Struct("<16xQQ20x6i28xQ")
# Of CUpti_ActivityMemcpy6, MemcpyPtoP4 and Memset4: a copy's direction, bytes, start and end.
_COPY_FIELDS = struct.Struct("<4xB3xQQQ")
_DIRECTIONS = {1: COPY_IN, 3: COPY_IN, 2: COPY_OUT, 4: COPY_OUT}
_BUFFER_BYTES = 1 << 22
_MOST_SIZES = 64  # of one kernel
_MOST_LINES_READ = 200_000  # after which only a new kind of launch is traced to its line
_SHAPE_BYTES = 24
_SYNC_CALL = re.compile(rb"cu((Ctx|Stream|Event)Synchronize\w*|Memcpy(DtoH|HtoD)(_v2)?(_pt\w\w)?)")
_COPY_CALL = re.compile(rb"cuMemcpy(HtoD|DtoH|DtoD|)(Async)?(_v2)?(_pt\w\w)?")
_MEMSET_CALL = re.compile(rb"cuMemsetD(8|16|32)(Async)?(_v2)?(_pt\w\w)?")


@functools.cache
def kernel_name(symbol: bytes) -> str:
    """A kernel's name without torch.compile's number, which shifts with every other kernel."""
    name = readable_name(symbol.decode(errors="replace"))
    return re.sub(r"^(triton_\w*?)_\d+$", r"\1", name)


class LaunchLog:
    """Sums this process's launches into a run.

    Make it before CUDA starts. With `surveys` it also notes each launch's code and line.
    """

    def __init__(self, run: ProgramRun, surveys: bool) -> None:
        self._run, self._library = run, cupti.loaded_library()
        self._buffers: dict[int, object] = {}
        # It keeps the GIL, which would otherwise change hands for every record.
        self._next_record = ctypes.PYFUNCTYPE(ctypes.c_int, c_void_p, c_size_t, c_void_p)(
            ("cuptiActivityGetNextRecord", self._library)
        )
        self._reading = threading.Lock()
        self._sizes = Counter[str]()
        self._last, self._first_ns, self._last_ns, self._busy_ns = "", 2**64, 0, 0
        self._pauses: list[int] = []  # when each began and ended
        self._is_paused = False
        self._called: dict[object, Variant] = {}
        self._lines_read = 0
        self._held = contextlib.ExitStack()
        if surveys:
            self._subscription = cupti.Subscription()
            self._held.callback(self._subscription.close)
            self._held.enter_context(self._subscription.listening(self._hear))
        # CUPTI holds only the addresses of these.
        self._callbacks = (
            CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(self._lend),
            CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(self._read_buffer),
        )
        status = self._library.cuptiActivityRegisterCallbacks(*self._callbacks)
        statuses = [self._library.cuptiActivityEnable(kind) for kind in _KINDS]
        if status := status or statuses[_KINDS.index(_KERNEL)]:
            self._held.close()
            raise NoProfilerError(f"CUPTI does not record kernels here, and gives error {status}")

    def close(self) -> None:
        """Read the last launches, and stop. Raises CUDA's error, if the program has left one."""
        self._is_paused = True
        try:
            runtime.drain()
        finally:
            self._library.cuptiActivityFlushAll(1)
            for kind in _KINDS:
                self._library.cuptiActivityDisable(kind)
            self._library.cuptiActivityFlushAll(1)  # or it would call us as Python shuts down
            self._held.close()
            self._run.idle_s = max(self._last_ns - self._first_ns - self._busy_ns, 0) / 1e9

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """What is launched meanwhile is left out."""
        if self._is_paused or (runtime.torch_uses_cuda() and _is_capturing()):
            yield
            return
        self._is_paused = True
        self._mark_pause()
        try:
            yield
        finally:
            self._mark_pause()
            self._is_paused = False

    def _mark_pause(self) -> None:
        runtime.drain()
        now = c_uint64()
        self._library.cuptiGetTimestamp(ctypes.byref(now))
        self._pauses.append(now.value)

    def _lend(self, buffer: Any, size: Any, most_records: Any) -> None:
        memory = (c_uint64 * (_BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(memory)] = memory
        buffer[0], size[0], most_records[0] = ctypes.addressof(memory), _BUFFER_BYTES, 0

    def _read_buffer(self, _: int, __: int, buffer: int, ___: int, filled: int) -> None:
        try:
            with self._reading:
                self._sum_up(sorted(self._launches_in(buffer, filled)))
        except Exception as error:  # which must not pass through CUPTI
            self._run.gaps.add(f"launches that could not be read ({error!r})")
        self._buffers.pop(buffer, None)

    def _launches_in(self, buffer: int, filled: int) -> Iterator[tuple[int, int, Variant]]:
        memory, record = (ctypes.c_char * filled).from_address(buffer), c_void_p()
        arguments = buffer, filled, ctypes.addressof(record)
        while filled and not self._next_record(*arguments):
            assert record.value
            kind, at = c_uint32.from_address(record.value).value, record.value - buffer
            if kind == _KERNEL:
                start, end, *shape, symbol = _KERNEL_FIELDS.unpack_from(memory, at)
                name = kernel_name(ctypes.string_at(symbol)) if symbol else "unnamed"
                yield start, end, Variant(name, tuple(shape))
            elif kind in _KINDS:
                direction, size, start, end = _COPY_FIELDS.unpack_from(memory, at)
                name = MEMSET if kind == _MEMSET else _DIRECTIONS.get(direction, COPY)
                yield start, end, Variant(name, (size,))

    def _sum_up(self, launches: list[tuple[int, int, Variant]]) -> None:
        run, busy_until = self._run, 0
        for start, end, variant in launches:
            if not 0 < start <= end:
                run.gaps.add("launches for which the GPU gave no time")
            elif bisect.bisect(self._pauses, start) % 2 == 0:
                if variant not in run.launches:
                    self._sizes[variant.name] += 1
                    if self._sizes[variant.name] > _MOST_SIZES:
                        variant = variant._replace(size=())
                run.launches[variant] += 1
                run.nanoseconds[variant] += end - start
                run.successions[self._last, variant.name] += 1
                self._busy_ns += max(end - max(start, busy_until), 0)
                self._last, busy_until = variant.name, max(busy_until, end)
                self._first_ns = min(self._first_ns, start)
        self._last_ns = max(self._last_ns, busy_until)

    def _hear(self, call: DriverCall) -> None:
        try:
            for variant in () if self._is_paused else self._variants_of(call):
                if self._lines_read < _MOST_LINES_READ:
                    self._lines_read += 1
                    self._run.lines[variant, calling_line()] += 1
                elif variant is SYNC:
                    self._run.lines[variant, ""] += 1
        except Exception as error:  # the launch then has a time, but no cause
            self._run.gaps.add(f"the code and lines of some launches ({error!r})")

    def _variants_of(self, call: DriverCall) -> Iterator[Variant]:
        def word(index: int) -> int:
            return c_uint64.from_address(call.parameters + 8 * index).value

        api = call.api
        if api.startswith(b"cuLaunchKernelEx"):
            yield from self._launched(call, word(1), word(0))
        elif api.startswith((b"cuLaunchKernel", b"cuLaunchCooperativeKernel")):
            yield from self._launched(call, word(0), call.parameters + 8)
        elif api.startswith(b"cuMem") or b"Synchronize" in api:
            if _COPY_CALL.fullmatch(api):
                yield Variant(COPY, (word(2),))
            elif fill := _MEMSET_CALL.fullmatch(api):
                yield Variant(MEMSET, (word(2) * int(fill[1]) // 8,))
            if _SYNC_CALL.fullmatch(api):
                yield SYNC

    def _launched(self, call: DriverCall, function: int, shape_at: int) -> Iterator[Variant]:
        key = function, ctypes.string_at(shape_at, _SHAPE_BYTES)
        if key not in self._called:
            if len(self._called) >= _MOST_LINES_READ // 10:
                return
            variant = Variant(kernel_name(call.symbol), struct.unpack("<6i", key[1]))
            self._called[key] = variant
            self._lines_read = min(self._lines_read, _MOST_LINES_READ - 1)
            if variant not in self._run.kernels:
                launch = read_launch(call, self._subscription.modules)
                numbers = [
                    Argument(one.name, one.number) for one in launch.parameters if one.number
                ]
                if types := " and ".join(float_types(launch.symbol)):
                    numbers.append(Argument(DATA_TYPE, types, is_constant=True))
                arguments = (*launch.constants, *numbers)
                self._run.kernels[variant] = replace(launch.kernel, arguments=arguments)
        yield self._called[key]


def _is_capturing() -> bool:
    """Nothing runs while a graph is captured, and a wait for the GPU would be an error."""
    import torch

    return torch.cuda.is_current_stream_capturing()
