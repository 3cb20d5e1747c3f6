"""Records made by hand, and verdicts on them."""

from dataclasses import replace

from crucible_timer.model.case import CaseName, Thresholds, case_name
from crucible_timer.model.record import Argument, Kernel, Profile, Record, Step, StepKind
from crucible_timer.model.result import Cost
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.stats.cases import judge_results
from tests.stats.results import result

POINTER = Argument("x", alignment=128, block_bytes=2**20, checksum="a")
MIX = {"tensor-core instructions": 8, "128-bit loads and stores": 4}
KERNEL = Kernel((4096, 1, 1), (512, 1, 1), 0, 64, 0, 4, 1.0, "aa", 200, (POINTER,), mix=MIX)
SYNC = Step(StepKind.SYNC, "cuStreamSynchronize", where="ops/a.py:9"), 0


def launch(micros=10, name="_rms", **changes):
    return Step(
        StepKind.LAUNCH, name, kernel=replace(KERNEL, **changes), where="ops/a.py:14"
    ), micros


def profile(*steps, functions=(), gaps=()):
    record = Record(tuple(step for step, _ in steps), gaps)
    return Profile(record, tuple(micros * 1e-6 for _, micros in steps), functions)


def measured(micros, seen, costs=()):
    costs = [Cost(kind, (reading,) * (8 if kind.sampled else 1)) for kind, reading in costs]
    return replace(result(micros * 1e-6), profile=seen, costs=costs)


def verdict(base, head, *params, **options):
    pair = JudgedPair(base, head, judge_results(base, head, Thresholds(), paired=True))
    return case_verdict(
        CaseName(case_name("ops.time", params), "ops.time", params), pair, **options
    )
