"""Reading CUPTI's callbacks and activity records, with no GPU.

The calls are made up. fake_driver.c lays them out by NVIDIA's headers, which come with Triton.
"""

import ctypes
import importlib.util
import struct
import subprocess
import threading
from contextlib import closing
from ctypes import c_char_p, c_size_t, c_uint, c_void_p
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from crucible_timer.model.record import Argument, Kernel, StepKind
from crucible_timer.timing import sampler
from crucible_timer.timing.cuda import cupti, driver, recorder, runtime, trace
from crucible_timer.timing.cuda.streams import stream_of
from crucible_timer.timing.device import NoProfilerError
from crucible_timer.timing.workload import Workload
from tests.fake_libcuda import build_libcuda

SCALE = "_Z5scalePfif"  # scale(float*, int, float)
SHAPE = (c_uint * 7)(6, 5, 4, 20, 3, 2, 1024)
# With the fake driver's answers. A block of 120 threads takes four warps.
KERNEL = Kernel((6, 5, 4), (20, 3, 2), 1024 + 256, 40, 16, 2, 2 * 128 / 2048)
# The driver's memory holds one block of torch's.
TENSOR, TENSOR_BYTES, FOREIGN, ON_THE_HOST = 0x70 << 40, 4096, 0x7080 << 32, 0x7F << 40
TIMED, OTHER = 0, 0x5500AA
UNSEEN = "a kernel whose machine code was not seen"


class Function(ctypes.Structure):
    _fields_ = [
        *(("name", c_char_p), ("module", c_void_p)),
        *(("sizes", ctypes.POINTER(c_size_t)), ("real", c_void_p)),
    ]


class Gpu:
    """Its other attributes are the functions of fake_driver.c, which take every int as a word."""

    def __init__(self, library, cubins):
        self.library, self._cubins = library, cubins
        self.contents = torch.zeros(TENSOR_BYTES, dtype=torch.uint8)
        library.load.restype = c_void_p

    def __getattr__(self, name):
        function = getattr(self.library, name)
        return lambda *given: function(*(c_size_t(x) if isinstance(x, int) else x for x in given))

    def function(self, instructions=2, is_lazy=False, symbol=SCALE):
        cubin = self._cubins[instructions]
        module = self.load(cubin, len(cubin), int(is_lazy))
        return ctypes.pointer(Function(symbol.encode(), module, (c_size_t * 4)(8, 4, 4, 0)))

    def recorded(self, call):
        return recorder.take_record(cupti.subscription, Workload([call]))

    def record(self, call):
        return self.recorded(call).record


def arguments(address=TENSOR, count=-7, factor=0.5):
    values = struct.pack("<Q", address), struct.pack("<i", count), struct.pack("<f", factor)
    return (c_char_p * 3)(*values)


def outline(found):
    return [(step.kind, step.name, step.stream, step.bytes) for step in found.steps]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not (triton := importlib.util.find_spec("triton")):
        pytest.skip("needs Triton's copy of NVIDIA's headers")
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("fake_driver.c")
    headers = Path(triton.origin).parent / "backends/nvidia/include"
    build_libcuda(folder, source.read_text(), f"-I{headers}")

    def cubin(instructions):
        """An ELF file with a section for the kernel. test_machine_code.py reads real ones."""
        text = f".section .text.{SCALE}\n.globl start\nstart: .fill {16 * instructions}, 1, 7\n"
        command = ["cc", "-c", "-xassembler", "-o", folder / "cubin", "-"]
        subprocess.run(command, input=text, text=True, check=True)
        return (folder / "cubin").read_bytes()

    # Under another name, so that nothing else in this process takes it for the driver.
    library = ctypes.CDLL((folder / "libcuda.so.1").rename(folder / "fake.so"))
    return library, {count: cubin(count) for count in (2, 3)}


@pytest.fixture
def gpu(built, monkeypatch):
    fake = Gpu(*built)
    block = {"address": TENSOR, "requested_size": TENSOR_BYTES, "state": "active_allocated"}
    segment = {"address": TENSOR, "total_size": 2**21, "device": 0, "blocks": [block]}
    for owner, name, answer in (
        (driver, "library", fake.library),
        (cupti, "loaded_library", fake.library),
        (runtime, "drain", None),
        (sampler, "open_device", SimpleNamespace(flush_l2=lambda: None)),
        (recorder, "bytes_of", fake.contents),
        (torch.cuda, "memory_snapshot", [segment]),
        (torch.cuda, "current_device", 0),
        (torch.cuda, "current_stream", SimpleNamespace(cuda_stream=TIMED)),
        (torch.cuda, "get_device_capability", (9, 0)),
    ):
        monkeypatch.setattr(owner, name, lambda *_, answer=answer: answer)
    with closing(cupti.Subscription()) as subscription:
        monkeypatch.setattr(cupti, "subscription", subscription)
        yield fake


@pytest.mark.parametrize("how", ["plain", "extended", "by the runtime's handle"])
def test_a_launch_gives_its_shape_code_arguments_line_and_time(gpu, how):
    function = handle = gpu.function()
    if how == "by the runtime's handle":
        handle = ctypes.pointer(Function(SCALE.encode(), real=ctypes.cast(function, c_void_p)))
    launch = gpu.library.launch_ex if how == "extended" else gpu.library.launch

    def call():
        launch(handle, SHAPE, c_void_p(OTHER), arguments(TENSOR + 48), 2, 0)

    recorded = gpu.recorded(call)
    (step,) = recorded.record.steps
    assert outline(recorded.record) == [(StepKind.LAUNCH, "scale", 1, 0)]
    assert recorded.record.gaps == () and recorded.step_seconds == pytest.approx([1e-6])
    assert step.where.endswith(f"test_cupti.py:{call.__code__.co_firstlineno + 1}")
    assert replace(step.kernel, code="", arguments=(), packed="") == replace(KERNEL, instructions=2)
    assert recorded.machine_code == {step.kernel.code: ("SM90a", b"\7" * 32)}
    pointer, *numbers = step.kernel.arguments
    assert (pointer.alignment, pointer.block_bytes) == (16, TENSOR_BYTES)
    assert pointer.checksum.endswith("+48")
    assert numbers == [Argument("argument 2", "-7"), Argument("argument 3", "0.5")]


def test_a_launch_is_the_same_work_only_with_the_same_arguments_and_inputs(gpu):
    function = gpu.function()

    def launched(**changes):
        return gpu.record(lambda: gpu.launch(function, SHAPE, TIMED, arguments(**changes)))

    first = launched()
    assert first.same_work(launched())
    for changes in ({"count": 7}, {"factor": 0.25}, {"address": TENSOR + 256}):
        assert not first.same_work(launched(**changes))
    assert launched(address=FOREIGN).gaps == ("memory that torch did not allocate",)
    gpu.contents[-1] = 1
    assert not first.same_work(launched())


def test_launch_attributes_count_but_not_the_garbage_around_them(gpu):
    function = gpu.function()

    def launched(cluster, garbage):
        given = function, SHAPE, TIMED, arguments(), cluster, garbage
        return gpu.record(lambda: gpu.launch_ex(*given))

    assert launched(2, 0).same_work(launched(2, 0xAB))
    assert not launched(2, 0).same_work(launched(4, 0))
    assert launched(0, 0).gaps == ("launch attribute 1",)


def test_arguments_that_are_packed_as_cublas_does_are_read_word_by_word(gpu):
    function = gpu.function()

    def launched(*words):
        packed = struct.pack("<3Q", TENSOR, *words)
        return gpu.record(lambda: gpu.launch_packed(function, SHAPE, packed, len(packed)))

    first = launched(ON_THE_HOST, 512)
    assert [one.block_bytes for one in first.steps[0].kernel.arguments] == [TENSOR_BYTES]
    assert first.same_work(launched(ON_THE_HOST + 64, 512))
    assert not first.same_work(launched(ON_THE_HOST, 513))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_kernels_of_one_name_are_told_apart_by_their_modules(gpu, is_lazy):
    functions = [gpu.function(instructions, is_lazy) for instructions in (2, 3)]
    found = gpu.record(lambda: [gpu.launch(one, SHAPE, TIMED, arguments()) for one in functions])
    assert [step.kernel.instructions for step in found.steps] == [2, 3] and not found.gaps


def test_what_was_not_understood_is_a_gap(gpu):
    unseen = gpu.function(symbol="other")
    assert gpu.record(lambda: gpu.launch(unseen, SHAPE, TIMED, arguments())).gaps == (UNSEEN,)
    assert gpu.record(gpu.prefetch).gaps == ("cuMemPrefetchAsync",)


def test_copies_memsets_and_waits_give_their_directions_sizes_streams_and_times(gpu):
    def call():
        gpu.copy(TENSOR, TENSOR + 1024, 100, OTHER)
        gpu.copy(TENSOR, ON_THE_HOST, 200, TIMED)
        gpu.copy(ON_THE_HOST, TENSOR, 300, TIMED)
        gpu.fill(TENSOR, 100, OTHER)
        gpu.read_back(ON_THE_HOST, TENSOR, 500)
        gpu.synchronize(OTHER)
        gpu.function()

    recorded = gpu.recorded(call)
    assert outline(recorded.record) == [
        (StepKind.COPY, "on the GPU", 1, 100),
        (StepKind.COPY, "to the GPU", 0, 200),
        (StepKind.COPY, "to the host", 0, 300),
        (StepKind.MEMSET, "memset", 1, 400),
        (StepKind.COPY, "to the host", 0, 500),
        (StepKind.SYNC, "cuMemcpyDtoH_v2", 0, 0),
        (StepKind.SYNC, "cuStreamSynchronize", 0, 0),
        (StepKind.MODULE_LOAD, "cuModuleLoadData", 0, 0),
    ]
    assert recorded.step_seconds == pytest.approx([1e-6, 2e-6, 3e-6, 4e-6, 5e-6, 0, 0, 0])
    assert recorded.record.gaps == ("data that is copied from the host",)


def test_events_count_only_where_one_is_waited_for(gpu):
    def call():
        gpu.record_event(0x5501, TIMED)
        gpu.record_event(0x5502, TIMED)
        gpu.wait_for_event(0x5502, OTHER)

    assert [(step.name, step.stream) for step in gpu.record(call).steps] == [
        *(("record event 0", 0), ("record event 1", 0), ("wait for event 1", 1))
    ]
    assert gpu.record(lambda: gpu.record_event(0x5501, TIMED)).steps == ()


def test_a_graph_is_known_by_the_work_that_it_ran(gpu):
    known, unseen = gpu.function(), gpu.function(symbol="other")

    def call():
        gpu.launch(known, SHAPE, TIMED, arguments())
        gpu.replay(known, unseen, SHAPE, TIMED)

    recorded = gpu.recorded(call)
    alone, _, first, second = steps = recorded.record.steps
    assert [step.name for step in steps] == ["scale", "Memset", "scale", "other"]
    assert recorded.step_seconds == pytest.approx([1e-6, 2e-6, 3e-6, 4e-6])
    assert second.kernel == replace(KERNEL, blocks_per_sm=0, occupancy=0)
    assert first.kernel == replace(second.kernel, code=alone.kernel.code, instructions=2)
    assert recorded.record.gaps == ("the arguments in a CUDA graph",)


def test_a_second_call_may_lack_an_allocation_but_nothing_else(gpu):
    first = gpu.recorded(lambda: [gpu.allocate(), gpu.fill(TENSOR, 1, TIMED)])
    assert [step.kind for step in first.record.steps] == [StepKind.ALLOCATION, StepKind.MEMSET]
    same, more = (
        first.again(Workload([lambda words=words: gpu.fill(TENSOR, words, TIMED)])).record
        for words in (1, 2)
    )
    assert (outline(same), same.gaps) == ([(StepKind.MEMSET, "memset", 0, 4)], ())
    assert more.gaps == ("work that differs from call to call, from memset on",)


def test_calls_of_other_threads_are_heard(gpu):
    thread = threading.Thread(target=gpu.fill, args=(TENSOR, 1, TIMED))
    assert gpu.record(lambda: [thread.start(), thread.join()]).count(StepKind.MEMSET) == 1


def test_activities_come_in_the_order_of_their_calls_with_their_device_and_stream(gpu):
    function = gpu.function()
    with cupti.subscription.timing() as numbered:
        gpu.copy(TENSOR, TENSOR, 8, TIMED)
        gpu.launch(function, SHAPE, TIMED, arguments())
        gpu.fill(TENSOR, 1, TIMED)
    assert [(one.name, one.place, one.end_ns - one.start_ns) for _, one in numbered] == [
        *(("Memcpy", (1, 7), 1000), ("scale", (1, 7), 2000), ("Memset", (1, 7), 3000))
    ]


def test_an_autotuner_is_noticed_by_the_events_that_it_times(gpu):
    warnings = []
    cupti.subscription.watch_for_tuning(lambda: warnings.append("tuning"))
    gpu.record(lambda: gpu.create_event(False))  # the watch outlasts a record
    assert not warnings
    gpu.create_event(True)
    assert warnings == ["tuning"] and not cupti.subscription.saw_tuning
    gpu.read_events()
    assert cupti.subscription.stop_watching()


def test_a_second_subscriber_is_told_why_not(gpu):
    with pytest.raises(NoProfilerError, match="cuptiSubscribe gives taken"):
        cupti.Subscription()


def test_a_library_s_stream_is_found_if_it_has_only_one(gpu, monkeypatch):
    function = gpu.function()
    calls = [
        lambda: gpu.launch(function, SHAPE, OTHER, arguments()),
        lambda: gpu.launch_ex(function, SHAPE, OTHER, arguments(), 2, 0),
        lambda: gpu.replay(function, function, SHAPE, OTHER),
        lambda: gpu.copy(TENSOR, TENSOR, 8, OTHER),
        lambda: gpu.fill(TENSOR, 1, OTHER),
    ]
    assert [stream_of(call) for call in calls] == [OTHER] * 5
    assert stream_of(lambda: gpu.launch_per_thread(function, SHAPE)) == 2  # CU_STREAM_PER_THREAD
    assert stream_of(lambda: [calls[0](), gpu.fill(TENSOR, 1, TIMED)]) is None

    cupti.subscription.close()
    monkeypatch.setattr(cupti, "subscription", None)
    monkeypatch.setattr(trace, "has_run", False)
    assert stream_of(calls[0]) == OTHER and trace.has_run
