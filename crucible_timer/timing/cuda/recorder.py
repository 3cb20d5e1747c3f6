"""The record: every driver call of one warm call, with the GPU's time for each."""

import ctypes
import functools
import hashlib
import itertools
import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import torch

from crucible_timer.model.record import Argument, Kernel, MachineCode, Record, Step, StepKind
from crucible_timer.timing import sampler
from crucible_timer.timing.cuda import cupti, runtime
from crucible_timer.timing.cuda.driver import DriverCall
from crucible_timer.timing.cuda.launch_parameters import Launch, is_card_memory, read_launch
from crucible_timer.timing.cuda.memory import (
    Block,
    Blocks,
    bytes_of,
    checksums,
    our_addresses,
    segments,
)
from crucible_timer.timing.cuda.symbols import readable_name
from crucible_timer.timing.device import Activity, span_s
from crucible_timer.timing.source_lines import calling_line
from crucible_timer.timing.workload import Workload

_QUESTION = re.compile(
    r"cu(\w*Get\w*|Device\w+|Ctx(Set|Push|Pop)Current\w*|Occupancy\w+|TensorMap\w+|Stream(Is|Create)\w+"
    r"|(Func|Kernel)SetAttribute|Event(Create|Destroy|Elapsed)\w*|ThreadExchange\w+|Init|MemFree\w*)"
)
_COPY = re.compile(r"cuMemcpy(HtoD|DtoH|DtoD|)(Async)?(_v2)?(_pt\w\w)?")
_MEMSET = re.compile(r"cuMemsetD(8|16|32)(Async)?(_v2)?(_pt\w\w)?")
_DIRECTIONS = {"HtoD": "to the GPU", "DtoH": "to the host", "DtoD": "on the GPU"}
_PLAIN_KINDS = {
    StepKind.SYNC: re.compile(r"cu(Ctx|Stream|Event)Synchronize\w*"),
    StepKind.ALLOCATION: re.compile(r"cuMem(Alloc|HostAlloc|Create)\w*"),
    StepKind.MODULE_LOAD: re.compile(r"cu(Module|Library)Load\w*"),
}
_COPYING_KERNEL = re.compile("copy", re.IGNORECASE)
# Heaps and stacks lie here. Their addresses differ from process to process, and mean nothing.
_HOST_REGIONS = (0x55, 0x56, 0x7E, 0x7F)  # of 2**40 bytes
_MOST_ALIGNMENT = 128
_MOST_STEPS = 5_000


class Recorded(NamedTuple):
    record: Record
    step_seconds: tuple[float, ...]
    machine_code: dict[str, MachineCode]  # by its hash
    subscription: cupti.Subscription

    def again(self, workload: Workload) -> "Recorded":
        """Record a second call on a quiet GPU, to time the steps and to see that they repeat."""
        second = _Recorder(self.subscription).run(workload, with_checksums=False)
        first = self
        if not all(one.record.count(StepKind.ALLOCATION) for one in (first, second)):
            first, second = first.without_allocations(), second.without_allocations()
        outlines = itertools.zip_longest(_outline(first.record), _outline(second.record))
        if names := [(two or one)[0] for one, two in outlines if one != two]:
            gaps = (*first.record.gaps, f"work that differs from call to call, from {names[0]} on")
            return first._replace(record=Record(first.record.steps, gaps))
        return first._replace(step_seconds=tuple(map(min, first.step_seconds, second.step_seconds)))

    def without_allocations(self) -> "Recorded":
        """Drop the allocations. One that only one call makes is the allocator growing."""
        steps = self.record.steps
        kept = [n for n, step in enumerate(steps) if step.kind is not StepKind.ALLOCATION]
        return self._replace(
            record=Record(tuple(steps[n] for n in kept), self.record.gaps),
            step_seconds=tuple(self.step_seconds[n] for n in kept),
        )


def take_record(subscription: cupti.Subscription, workload: Workload) -> Recorded:
    """Record one call. The case must be warm."""
    return _Recorder(subscription).run(workload, with_checksums=True)


def _outline(record: Record) -> list[tuple[str, int, object]]:
    return [(step.name, step.bytes, step.kernel and step.kernel.grid) for step in record.steps]


class _Recorder:
    def __init__(self, subscription: cupti.Subscription) -> None:
        self._subscription = subscription
        self._heard: list[tuple[int, Step, Launch | None]] = []
        self._gaps: list[str] = []
        self._streams = {torch.cuda.current_stream().cuda_stream: 0}
        self._events: dict[int, int] = {}
        self._inputs: dict[Block, str] = {}
        self._segments: list[range] = []
        self._code_by_name = functools.cache(lambda symbol: subscription.modules.code_of(symbol, 0))

    def run(self, workload: Workload, with_checksums: bool) -> Recorded:
        for reset in workload.resets[:1]:
            reset()
        runtime.drain()
        self._before = Blocks()
        if with_checksums:
            used = [block for block in self._before.all if block.is_in_use and block.size]
            used = [block for block in used if block.address not in our_addresses]
            self._inputs = dict(zip(used, checksums(list(map(bytes_of, used))), strict=True))
        sampler.open_device().flush_l2()
        runtime.drain()
        with self._subscription.timing() as activities, self._subscription.listening(self._hear):
            workload.calls[0]()
        if (listed := segments()) is None:
            self._gaps.append("inputs, since torch's own allocator is not in use")
        self._segments = [
            range(one["address"], one["address"] + one["total_size"] + 1) for one in listed or ()
        ]
        work = defaultdict(list)
        for number, activity in activities:
            work[number].append(activity)
        timed = [one for heard in self._heard for one in self._finish(*heard, work[heard[0]])]
        if not any(step.name.startswith("wait for") for step, _ in timed):
            # Events that nothing waits for order nothing, and cuDNN records one now and then.
            timed = [one for one in timed if one[0].kind is not StepKind.ORDERING]
        launches = [launch for _, _, launch in self._heard if launch]
        major, minor = torch.cuda.get_device_capability()
        architecture = f"SM{major}{minor}{'a' if major >= 9 else ''}"
        return Recorded(
            Record(tuple(step for step, _ in timed), tuple(dict.fromkeys(self._gaps))),
            tuple(seconds for _, seconds in timed),
            {
                one.code.hash: MachineCode(architecture, one.code.text)
                for one in launches
                if one.code
            },
            self._subscription,
        )

    def _hear(self, call: DriverCall) -> None:
        api = call.api.decode()
        try:
            if len(self._heard) >= _MOST_STEPS:
                self._gaps.append(f"steps beyond the first {_MOST_STEPS:,}")
            elif not _QUESTION.fullmatch(api):
                self._understand(api, call)
        except Exception as error:  # which must not pass through the driver
            self._gaps.append(f"{api} ({type(error).__name__}: {error})")

    def _understand(self, api: str, call: DriverCall) -> None:
        def add(kind: StepKind, name: str, stream: int | None = None, size: int = 0) -> None:
            number = 0 if stream is None else self._streams.setdefault(stream, len(self._streams))
            step = Step(kind, name, number, size, where=calling_line())
            self._heard.append((call.correlation, step, launch))

        def word(index: int) -> int:
            return ctypes.c_uint64.from_address(call.parameters + 8 * index).value

        launch = None
        if api.startswith(("cuLaunchKernel", "cuLaunchCooperativeKernel")):
            launch = read_launch(call, self._subscription.modules)
            name = readable_name(launch.symbol)
            copied = _written_bytes(launch) if _COPYING_KERNEL.search(name) else 0
            add(StepKind.LAUNCH, name, launch.stream, copied)
        elif copy := _COPY.fullmatch(api):
            ends = "to".join("D" if is_card_memory(word(end)) else "H" for end in (1, 0))
            direction = _DIRECTIONS.get(copy[1] or ends, "on the host")
            add(StepKind.COPY, direction, word(3) if copy[2] else None, word(2))
            if not copy[2] and direction != _DIRECTIONS["DtoD"]:
                add(StepKind.SYNC, api)
            if direction == _DIRECTIONS["HtoD"]:
                self._gaps.append("data that is copied from the host")
        elif fill := _MEMSET.fullmatch(api):
            add(
                StepKind.MEMSET, "memset", word(3) if fill[2] else None, word(2) * int(fill[1]) // 8
            )
        elif api.startswith(("cuEventRecord", "cuStreamWaitEvent")):
            verb, event, stream = ("record", 0, 1) if "Record" in api else ("wait for", 1, 0)
            number = self._events.setdefault(word(event), len(self._events))
            add(StepKind.ORDERING, f"{verb} event {number}", word(stream))
        elif kinds := [kind for kind, pattern in _PLAIN_KINDS.items() if pattern.fullmatch(api)]:
            add(kinds[0], api)
        else:
            self._gaps.append("the arguments in a CUDA graph" if "GraphLaunch" in api else api)
            if "Launch" in api or "Memcpy" in api or "Memset" in api:
                add(StepKind.LAUNCH if "Launch" in api else StepKind.COPY, api)

    def _finish(
        self, _: int, step: Step, launch: Launch | None, work: list[Activity]
    ) -> list[tuple[Step, float]]:
        if step.kind is StepKind.LAUNCH and not launch:  # a graph, known only by what it ran
            return [(self._in_graph(step, one), span_s([one])) for one in work]
        if launch:
            step = replace(step, kernel=self._with_arguments(launch))
            self._gaps += launch.gaps
        return [(step, span_s(work) if work and step.kind is not StepKind.SYNC else 0.0)]

    def _in_graph(self, replay: Step, activity: Activity) -> Step:
        kernel = activity.kernel
        if kernel and (code := self._code_by_name(activity.symbol)):
            kernel = replace(kernel, code=code.hash, instructions=code.instructions)
        return replace(replay, name=activity.name, kernel=kernel)

    def _with_arguments(self, launch: Launch) -> Kernel:
        arguments, packed = list(launch.constants), [launch.symbol.encode(), launch.settings]
        for name, data, number in launch.parameters:
            if number is not None:
                arguments.append(Argument(name, number))
                continue
            # An empty functor is one byte of padding.
            for word in _words(data) if len(data) > 1 or not launch.symbol.startswith("_Z") else ():
                if pointer := self._pointer(name, word):
                    arguments.append(pointer)
                packed.append(
                    b"address" if word >> 40 in _HOST_REGIONS or pointer else b"%d" % word
                )
        digest = hashlib.sha256(b" ".join(packed)).hexdigest()[:16]
        return replace(launch.kernel, arguments=tuple(arguments), packed=digest)

    def _pointer(self, name: str, word: int) -> Argument | None:
        if word < 1 << 32:
            return None
        if not any(word in segment for segment in self._segments):
            if not is_card_memory(word):
                return None
            self._gaps.append("memory that torch did not allocate")
        pointer = Argument(name, alignment=min(word & -word, _MOST_ALIGNMENT))
        if block := self._before.in_use_at(word):
            checksum = f"{self._inputs.get(block, '')}+{word - block.address}"
            return replace(pointer, block_bytes=block.size, checksum=checksum)
        return pointer


def _words(data: bytes) -> list[int]:
    return [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8)]


def _written_bytes(launch: Launch) -> int:
    """The size of the first block that a copying kernel is given, which is where it writes."""
    blocks = Blocks()
    words = (word for parameter in launch.parameters for word in _words(parameter.data))
    return next((block.size for word in words if (block := blocks.in_use_at(word))), 0)
