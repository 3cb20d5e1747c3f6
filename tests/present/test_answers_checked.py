import pytest

from crucible_timer.comments.body import render
from crucible_timer.model.verdicts import AnswerVerdict, Verdicts
from crucible_timer.present.headline import headline
from crucible_timer.present.terminal import describe
from tests.present.records import launch, measured, profile, verdict

SAME, CHANGED = AnswerVerdict("same"), AnswerVerdict("changed", "result differs")
UNSEEN = AnswerVerdict("unknown", "the call returns nothing")


def run(*cases):
    record = profile(launch())
    return Verdicts(
        "a" * 40,
        "b" * 40,
        tuple(
            verdict(measured(10, record), measured(micros, record), str(n), answer=answer)
            for n, (micros, answer) in enumerate(cases)
        ),
    )


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ([(5, SAME)], "1 faster. The answer agrees"),
        ([(5, SAME), (10, SAME)], "1 faster, 1 unchanged. Answers agree in all 2"),
        (
            [(5, SAME), (10, UNSEEN)],
            "1 faster, 1 unchanged. Answers agree in 1 of 2 (1 not checked)",
        ),
        ([(5, UNSEEN)], "1 faster. No answer was checked"),
        ([(10, CHANGED), (10, SAME)], "2 unchanged; answer changed in 1. Answers agree in 1 of 2"),
        (
            [(5, UNSEEN), (5, SAME)],
            "2 faster. Answers agree in 1 of 2; 1 faster, answer not checked",
        ),
    ],
)
def test_the_headline_counts_the_answers_that_agree(cases, expected):
    assert headline(run(*cases)) == expected


def test_a_gain_whose_answer_was_not_checked_says_so_and_why():
    verdicts = run((5, UNSEEN), (5, SAME))
    for output in ("\n".join(describe(verdicts)), render(verdicts)):
        assert "faster, answer not checked" in output and UNSEEN.text in output
    assert "not checked" not in render(run((5, SAME)))


def test_an_unknown_answer_always_has_a_reason():
    (case,) = run((5, AnswerVerdict())).cases
    assert case.answer == "unknown" and case.answer_text


def test_an_unchanged_case_whose_answer_was_not_checked_is_named_with_the_reason():
    lines = describe(run((10, SAME), (10, UNSEEN)))
    assert f"  - answer not checked: {UNSEEN.text}: ops 1" in lines
