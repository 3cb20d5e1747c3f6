from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.model.case import CaseName
from crucible_timer.model.environment import Context
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, Metadata, Sampling, Status
from crucible_timer.model.verdicts import AnswerVerdict, JudgedPair, worst_first
from crucible_timer.present.terminal import table
from crucible_timer.present.verdicts import case_verdict


def case(name, verdict, ratio=None, ratio_ci=None, why=None, cpu_timing=False):
    facts = Metadata(Context(), Sampling("cuda", cpu_timing), why=why)
    status = {Verdict.FAILED: Status.FAILED, Verdict.SKIPPED: Status.SKIPPED}.get(
        verdict, Status.OK
    )
    side = CaseResult(status, 2e-5 if status is Status.OK else None, facts=facts)
    return case_verdict(
        CaseName(name, name, ()),
        JudgedPair(side, side, Judgement(verdict, Reason.TOO_NOISY, ratio, ratio_ci)),
        answer=AnswerVerdict("same"),
    )


def test_the_worst_comes_first_and_the_unchanged_are_counted():
    cases = [
        case("calm", Verdict.SAME, 1.0, (0.9879, 1.01), cpu_timing=True),
        case("still", Verdict.SAME, 1.0, (0.999, 1.001)),
        case("noisy", Verdict.INCONCLUSIVE, 1.01, (0.95, 1.07)),
        case("worse", Verdict.SLOWER, 1.03, (1.02, 1.04)),
        case("worst", Verdict.SLOWER, 1.5, (1.4, 1.6)),
    ]
    lines = table(worst_first(cases))
    assert [line.split()[-1] for line in lines if "µs" in line] == ["worst", "worse", "noisy"]
    assert "  - a change of up to 7.0% could hide here" in lines
    assert lines[-2:] == ["2 cases unchanged, to within 1.3%", "  - CPU timing: calm"]


@given(st.text(), st.text(min_size=1))
def test_users_text_stays_text(name, why):
    lines = table([case(name, Verdict.FAILED, why=why), case(name, Verdict.SKIPPED, why=why)])
    assert all(line.isprintable() for line in lines)
    assert all(
        line.startswith(("verdict", "failed", "  - ", "    ", "1 case")) for line in lines if line
    )


def test_long_names_and_markup_are_left_whole():
    names = [f"[bold]{'x' * 300}({n})[/bold]" for n in (1, 2)]
    lines = table([case(name, Verdict.SLOWER, 1.1, (1.09, 1.11)) for name in names])
    assert [line.split()[-1] for line in lines[1:3]] == names
