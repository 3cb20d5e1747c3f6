import re

from crucible_timer.comments.body import render
from crucible_timer.model.verdicts import AnswerVerdict, Verdicts
from crucible_timer.present.findings import findings_of
from crucible_timer.present.terminal import describe
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.exit_codes import exit_code
from crucible_timer.timing.probes import host_time, peak_memory
from tests.present.records import launch, measured, profile, verdict

SAME = profile(launch())
CHANGED = AnswerVerdict("changed", "the result differs")


def cases():
    spilling = profile(launch(50, local_bytes=64))
    found = [
        verdict(measured(10, SAME), measured(10 * n, spilling), "'norm'", str(n)) for n in (1, 2, 3)
    ]
    memory = [measured(10, SAME, [(peak_memory.KIND, gib * 2**30)]) for gib in (1, 2)]
    found += [verdict(*memory, "'loss'", str(n)) for n in (1, 2)]
    return [*found, verdict(measured(10, SAME), measured(5, SAME), "'half'", "1", answer=CHANGED)]


def test_cases_that_changed_for_one_reason_are_one_finding_everywhere():
    answer, slower, memory = findings_of(cases())
    assert (answer.word, slower.word, memory.word) == ("answer", "slower", "memory")
    assert slower.cases == ("ops.time('norm', 3)", "ops.time('norm', 2)")
    assert (slower.title, slower.change) == (
        "ops norm, 2/3",
        "+100.0% to +200.0%",
    )
    run = Verdicts("a" * 40, "b" * 40, tuple(cases()))
    for output in ("\n".join(describe(run)), render(run)):
        assert "3 findings in 6 cases" in output
        assert output.count("spills to local memory") == 1
        assert "peak memory in torch's GPU allocator: 1 GiB → 2 GiB" in output
        assert "peak memory worse in 2" in output
    rows = [
        line for line in describe(run, whole_table=True) if line.startswith(("same", "slower  "))
    ]
    assert len([row for row in rows if "worst" not in row and "ns" in row]) == 5


def test_a_changed_answer_is_never_faster_and_each_gate_fails_on_its_own_cost():
    *_, memory, half = cases()
    assert (half.verdict, half.reason) == ("incomparable", "answer_changed")
    gates = ("time", "host_time", "peak_memory", "answer", "all")
    assert [exit_code([half], [gate]) for gate in gates] == [0, 0, 0, 1, 1]
    assert [exit_code([memory], [gate]) for gate in gates] == [0, 0, 1, 0, 1]


def test_a_gain_in_time_is_told_beside_the_memory_that_it_cost():
    base, head = (
        measured(micros, SAME, [(peak_memory.KIND, gib * 2**30)])
        for micros, gib in ((10, 1), (5, 2))
    )
    (finding,) = findings_of([verdict(base, head)])
    assert finding.word == "memory"
    assert any(line.startswith("it is faster: ") and "-50.0%" in line for line in finding.remarks)
    gains = [verdict(measured(10, SAME), measured(n, SAME), str(n)) for n in (5, 2)]
    assert re.fullmatch(r"best: .* at 2", findings_of(gains)[0].worst)


def test_memory_must_grow_by_two_percent_and_a_mebibyte():
    def judged(before, after):
        sides = (measured(10, SAME, [(peak_memory.KIND, size)]) for size in (before, after))
        return verdict(*sides).costs["peak_memory"].verdict

    pairs = (2**30, 1.01 * 2**30), (1000, 9000), (0, 2**20), (2**30, 1.03 * 2**30), (2**22, 0)
    assert [judged(*pair) for pair in pairs] == ["same", "same", "worse", "worse", "better"]


def test_a_call_that_the_host_holds_back_says_so():
    side = measured(10, SAME, [(host_time.KIND, 25e-6)])
    lines = describe(Verdicts("a" * 40, "b" * 40, (verdict(side, side),)))
    assert any("the host's time exceeds the GPU's" in line for line in lines)


def test_host_time_from_separate_runs_must_double():
    def judged(after, paired):
        sides = (measured(10, SAME, [(host_time.KIND, seconds)]) for seconds in (20e-6, after))
        return judge_costs(*sides, paired)["host_time"].verdict

    assert [judged(35e-6, True), judged(35e-6, False)] == ["worse", "inconclusive"]
    assert [judged(45e-6, False), judged(21e-6, False)] == ["worse", "same"]
