import json
from dataclasses import replace
from pathlib import Path

import pytest

from crucible_timer.cli.conclusion import conclude
from crucible_timer.comments.body import render
from crucible_timer.comments.table import render_table
from crucible_timer.model.judgement import Reason
from crucible_timer.model.record import Argument
from crucible_timer.model.verdicts import AnswerVerdict, Verdicts
from crucible_timer.present import text
from crucible_timer.present.findings import findings_of
from crucible_timer.present.records import describe_profile
from crucible_timer.present.terminal import describe
from crucible_timer.stats.exit_codes import exit_of
from crucible_timer.timing.probes import peak_memory
from crucible_timer.timing.sampling.gpu_case import HOST_TIME
from tests.present.records import POINTER, SYNC, launch, measured, profile, verdict

SAME, AGREES = profile(launch()), AnswerVerdict("same")


def run(*cases, **options):
    return Verdicts("a" * 40, "b" * 40, cases, **options)


def change(micros, *params, seen=SAME, answer=AGREES):
    return verdict(measured(10, SAME), measured(micros, seen), *params, answer=answer)


def test_each_thing_is_said_once_within_100_columns():
    spilling = profile(launch(50, local_bytes=64))
    cases = [change(20, str(n), seen=spilling) for n in range(3)]
    cases += [change(10, str(n)) for n in range(3, 9)]
    verdicts = run(*(replace(c, head=replace(c.head, labels=(HOST_TIME.text,))) for c in cases))
    lines = describe(verdicts, whole_table=True)
    assert max(map(len, lines)) <= 100
    for output in ("\n".join(lines), render(verdicts)):
        assert output.count("includes host time") == output.count("spills to local memory") == 1


@pytest.mark.parametrize(
    ("reason", "between"),
    [
        (Reason.NEGLIGIBLE, ": 1 with a negligible share of the GPU time, the rest"),
        (Reason.EXACTLY_WITHIN, ","),
    ],
)
def test_a_case_that_needs_no_interval_is_left_out_of_the_bound(reason, between):
    timed = replace(change(10, "1"), ratio_ci=(0.99, 1.012))
    verdicts = run(timed, replace(change(10, "2"), reason=reason, ratio_ci=None))
    assert describe(verdicts)[-1] == f"2 cases unchanged{between} to within 1.2%"
    assert "a change of up to 1.2% could have gone unseen" in render(verdicts)


def test_a_wrapped_line_never_begins_with_what_a_ci_service_obeys():
    for length in range(85, 100):
        lines = text.wrapped([text.remark(f"a {'x' * (length - 20)} {'y' * 12}  ::error::no")])
        assert not any(line.strip().startswith("::") for line in lines)


def test_two_faults_of_one_kernel_are_two_findings():
    def case(name, *arguments):
        before = profile(launch(arguments=(POINTER, Argument("reps", "1"))))
        after = profile(launch(20, arguments=arguments))
        return verdict(measured(10, before), measured(20, after), name)

    findings = findings_of(
        [
            case("1", POINTER, Argument("reps", "2")),
            case("2", POINTER, Argument("reps", "30")),
            case("3", replace(POINTER, checksum="b"), Argument("reps", "1")),
        ]
    )
    assert [len(finding.cases) for finding in findings] == [2, 1]
    assert "reps" in findings[0].remarks[0] and "other data" in findings[1].remarks[0]


def test_an_equal_count_of_instructions_is_no_change():
    (cause,) = change(20, seen=profile(launch(20, code="bb"))).causes
    assert cause.text == "the machine code of _rms changed (ops/a.py:14)"


def test_explain_counts_waits_and_slight_steps():
    _, row, slight, waits = describe_profile(profile(launch(1000), launch(1, "tiny"), SYNC, SYNC))
    assert "_rms" in row and "1 more step, each under 1%" in slight
    assert waits == "  - the host waits for the GPU 2 times (ops/a.py:9)"


def takes_more_memory():
    sides = (measured(10, SAME, [(peak_memory.KIND, gib * 2**30)]) for gib in (1, 2))
    return verdict(*sides, "2", answer=AGREES)


@pytest.mark.parametrize(
    ("cases", "status"),
    [
        ([change(5, "1"), change(10, "2")], 0),
        ([change(10)], 1),
        ([change(5, answer=AnswerVerdict())], 1),
        ([change(5, answer=AnswerVerdict("changed", "how"))], 1),
        ([change(5, "1"), change(20, "2")], 1),
        ([change(5, "1"), takes_more_memory()], 1),
        ([], 1),
    ],
)
def test_expect_faster_wants_a_checked_gain_and_nothing_worse(cases, status):
    assert exit_of(run(*cases, expect="faster"), ["time"]) == status


def test_the_geometric_mean_leaves_out_a_changed_answer():
    broken = change(20, "3", answer=AnswerVerdict("changed", "how"))
    table = render_table(run(change(5, "1"), change(20, "2"), broken))
    assert "Geometric mean of 2 cases: +0.0%" in table and "| **changed** |" in table


def test_the_table_gives_each_findings_cause_once():
    spilling = profile(launch(50, local_bytes=640))
    table = render_table(run(*(change(20, size, seen=spilling) for size in "12")))
    assert table.count("_rms spills to local memory: 0 → 640 bytes a thread") == 1


def test_the_command_to_reproduce_has_every_flag_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := "hunter2hunter2")
    given = {"commands": (f"run {secret}",), "build": f"make {secret}", "timers": ("a.b",)}
    conclude(
        run(change(10), tolerance=0.1, **given), None, ["all"], False, tmp_path, tmp_path / "t"
    )
    flags = "--command 'run ***' --timer a.b --build 'make ***' --tolerance 0.1"
    assert flags in (tmp_path / "t").read_text()


def test_the_published_schema_has_every_key(tmp_path):
    schema = json.loads((Path(__file__).parents[2] / "docs/verdicts.schema.json").read_text())
    conclude(run(change(20)), tmp_path / "v.json", ["all"], False, tmp_path)
    document = json.loads((tmp_path / "v.json").read_text())
    assert document.keys() == schema["properties"].keys() - {"winner", "candidates"}
    assert document["cases"][0].keys() == schema["$defs"]["CaseVerdict"]["properties"].keys()


def test_a_head_that_is_too_fast_for_the_base_s_bytes_gets_a_warning():
    def side(micros, moved):
        result = measured(micros, SAME)
        context = replace(result.facts.context, peak_bytes_per_s=4.8e12)
        return replace(result, facts=replace(result.facts, context=context, bytes_moved=moved))

    base = side(10, None)
    base = side(10, 4e12 * base.value)
    warned = [verdict(base, side(micros, None)).head.labels for micros in (9, 5)]
    assert not warned[0] and "may not do all its work" in warned[1][0]
