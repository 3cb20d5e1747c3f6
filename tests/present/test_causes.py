from dataclasses import replace

import pytest

from crucible_timer.causes import find_causes
from crucible_timer.model.record import (
    DATA_TYPE,
    Argument,
    Function,
    Profile,
    Step,
    StepKind,
    Tuning,
)
from crucible_timer.timing.probes import host_time
from tests.present.records import MIX, POINTER, SYNC, launch, measured, profile, verdict

STEPS = (Argument("steps", "400"),)
MORE_STEPS = (Argument("steps", "424"),)
COPY = Step(StepKind.COPY, "on the GPU", bytes=2**26, where="ops/a.py:31"), 40
READ_BACK = Step(StepKind.COPY, "to the host", bytes=4), 1
LOAD = Step(StepKind.MODULE_LOAD, "cuModuleLoadData"), 0
WIDER = replace(POINTER, block_bytes=2**21), Argument("n", "2")

FAULTS = {
    "spills": (
        [launch(50, local_bytes=6192, registers=255, block=(32, 1, 1), code="b", blocks_per_sm=2)],
        ["_rms spills to local memory: 0 → 6,192 bytes a thread", "32 threads a block, not 512"],
    ),
    "registers": (
        [launch(50, registers=72, blocks_per_sm=3, code="b")],
        ["uses 72 registers a thread, not 64, so 3 blocks can be on an SM and not 4"],
    ),
    "shape": ([launch(50, grid=(32768, 1, 1), code="b")], ["32,768 blocks, not 4,096"]),
    "code": (
        [launch(50, code="b", instructions=900, mix=MIX | {"tensor-core instructions": 0})],
        ["200 → 900 instructions, no more tensor-core instructions"],
    ),
    "argument": (
        [launch(50, arguments=(replace(POINTER, alignment=4),), code="b")],
        ["x is aligned to 4 bytes, not 128"],
    ),
    "input": ([launch(50, arguments=(replace(POINTER, checksum="b"),))], ["is given other data"]),
    "kernels": ([launch(50, "_other")], ["runs _other (50.00 µs) in place of _rms (10.00 µs)"]),
    "copy": ([COPY, launch()], ["a new copy of 64 MiB on the GPU (ops/a.py:31)"]),
    "sync": ([READ_BACK, SYNC, launch()], ["now makes the host wait for the GPU (ops/a.py:9)"]),
    "recompile": ([LOAD, launch()], ["compiles or loads a module"]),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_each_kind_leads_without_its_consequences(kind):
    steps, sentences = FAULTS[kind]
    causes = find_causes(profile(launch()), profile(*steps), 40e-6, on_host=False)
    assert causes[0].kind == kind
    assert len(causes) == len(sentences)
    assert all(words in cause.text for words, cause in zip(sentences, causes, strict=True))


@pytest.mark.parametrize(
    ("grid", "registers", "fitting"), [(4096, 48, 5), (32, 72, 3)], ids=["more fit", "all fit"]
)
def test_registers_explain_a_slowdown_only_if_they_keep_blocks_waiting(grid, registers, fitting):
    head = launch(50, grid=(grid, 1, 1), registers=registers, blocks_per_sm=fitting, code="b")
    (cause,) = find_causes(profile(launch(grid=(grid, 1, 1))), profile(head), 40e-6, on_host=False)
    assert cause.kind == "code"


def test_another_data_type_comes_before_the_slight_spill_that_it_brings():
    half, double = ((Argument(DATA_TYPE, one, is_constant=True),) for one in ("Half", "double"))
    head = profile(launch(30, arguments=double, code="b", local_bytes=8))
    first, _ = find_causes(profile(launch(arguments=half)), head, 20e-6, on_host=False)
    assert "its data type went from Half to double" in first.text


def test_a_number_explains_the_code_that_was_specialized_on_it_and_a_size_explains_the_grid():
    base = profile(launch(arguments=STEPS))
    (cause,) = find_causes(base, profile(launch(11, arguments=MORE_STEPS, code="b")), 1e-6, False)
    assert cause.text == "_rms: steps went from 400 to 424 (ops/a.py:14)"
    base = profile(launch(arguments=(POINTER, Argument("n", "1"))))
    (cause,) = find_causes(
        base, profile(launch(20, arguments=WIDER, grid=(8192, 1, 1))), 1e-5, False
    )
    assert (cause.kind, cause.text[:40]) == ("input", "_rms is given a tensor of 2 MiB, not 1 M")


@pytest.mark.parametrize(("spilt", "kinds"), [(32, ["code", "spills"]), (4096, ["spills"])])
def test_a_new_constexpr_leads_unless_much_more_or_less_is_spilt(spilt, kinds):
    switch = Argument("HAS_GRADIENTS", "False", is_constant=True)
    head = launch(6, arguments=(POINTER, switch), code="b", instructions=120)
    causes = find_causes(profile(launch(local_bytes=spilt)), profile(head), -4e-6, False)
    assert [cause.kind for cause in causes] == kinds
    said = "200 → 120 instructions; it now takes HAS_GRADIENTS=False"
    assert (said in causes[0].text) == (kinds[0] == "code")


@pytest.mark.parametrize("place", range(3))
def test_one_more_launch_of_a_kernel_is_told_from_its_other_launches(place):
    def fill(micros, size):
        return launch(micros, "fill", grid=(size, 1, 1), arguments=(Argument("n", str(size)),))

    before = [fill(1, 2), fill(2, 512)]
    after = [*before[:place], fill(14, 16384), *before[place:]]
    (cause,) = find_causes(profile(*before), profile(*after), 14e-6, False)
    assert cause.text == "it now also runs fill (14.00 µs) (ops/a.py:14)"


@pytest.mark.parametrize(("code", "kinds"), [("old", ["tuning"]), ("edited", ["tuning", "code"])])
def test_what_follows_from_an_autotuners_choice_is_left_out(code, kinds):
    base = replace(profile(launch()), tunings=(Tuning("_rms", "B=1024", "old", "a", ""),))
    head = profile(launch(15, grid=(2048, 1, 1), code="b", instructions=900))
    head = replace(head, tunings=(Tuning("_rms", "B=2048", code, "b", ""),))
    causes = find_causes(base, head, 5e-6, False)
    assert [cause.kind for cause in causes] == kinds
    assert ("200 → 900 instructions" in causes[-1].text) == (code == "edited")


def test_the_step_that_gained_most_leads_and_a_gain_of_time_is_explained_too():
    base = profile(launch(name="a"), launch(name="b"), launch(name="c"))
    head = profile(*(launch(t, name, code="b") for t, name in ((20, "a"), (90, "b"), (9, "c"))))
    assert [cause.subject for cause in find_causes(base, head, 89e-6, False)] == ["b", "a"]
    (cause,) = find_causes(profile(COPY, launch()), profile(launch()), -40e-6, False)
    assert "copy of 64 MiB on the GPU is gone" in cause.text


def test_equal_records_and_missing_ones_are_said_and_an_unchanged_case_has_no_cause():
    same = profile(launch())
    slower = verdict(measured(10, same), measured(20, same))
    assert (slower.causes, slower.why_no_cause) == ((), "it asks the GPU for exactly the same work")
    busy = Profile(why_no_record="CUPTI is busy")
    assert (
        "unavailable: CUPTI is busy" in verdict(measured(10, busy), measured(20, busy)).why_no_cause
    )
    assert verdict(measured(10, same), measured(10, profile(launch(code="b")))).causes == ()


def test_host_time_is_laid_on_the_innermost_function_that_gained_it():
    def side(micros):
        functions = (
            Function("outer", "a.py:1", micros * 1e-6 + 3e-5),
            Function("check", "a.py:7", micros * 1e-6),
        )
        return measured(
            10, profile(launch(), functions=functions), [(host_time.KIND, micros * 1e-6)]
        )

    case = verdict(side(20), side(170))
    assert (case.verdict, case.costs["host_time"].verdict) == ("same", "worse")
    assert [cause.text for cause in case.causes] == [
        "check takes 170.0 µs on the host, not 20.00 µs, under the profiler (a.py:7)"
    ]


def test_kernels_that_no_longer_overlap_are_named():
    step, micros = launch()
    beside = replace(step, stream=1), micros
    (cause,) = find_causes(profile(beside, launch()), profile(launch(), launch()), 10e-6, False)
    assert cause.text == "its kernels run on 1 stream, not 2 (ops/a.py:14)"


def test_a_change_of_host_time_does_not_pass_for_the_cause_of_the_gpus():
    def side(micros, host_micros):
        functions = (Function("call", "a.py:1", host_micros * 1e-6),)
        seen = profile(launch(), functions=functions, gaps=("a CUDA graph",))
        return measured(micros, seen, [(host_time.KIND, host_micros * 1e-6)])

    case = verdict(side(10, 90), side(20, 30))
    assert (case.verdict, case.causes) == ("slower", ())
    assert case.why_no_cause == "no cause was seen; the records leave out a CUDA graph"


def test_a_launch_attribute_is_named_and_not_taken_for_padding():
    def causes(before, after):
        sides = launch(10, attributes=before), launch(15, attributes=after, packed="other")
        case = verdict(*(measured(side[1], profile(side)) for side in sides))
        return [cause.text for cause in case.causes]

    clusters = ("clusters of 2 blocks",)
    assert causes((), clusters) == ["_rms is launched with clusters of 2 blocks (ops/a.py:14)"]
    assert "clusters" not in causes(None, clusters)[0]  # a record that did not read them
