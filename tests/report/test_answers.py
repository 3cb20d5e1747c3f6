"""Changed answers in a history."""

import json
import math

import numpy as np
import pytest

from crucible_timer.model.answer import Answer, Array
from crucible_timer.stats.history.sketches import sketch_of
from tests.projects import Project

RAMP = np.linspace(1, 2, 100)
HALF = np.r_[RAMP[:50], np.zeros(50)]
SUITE = """
import kern, numpy
clock, samples, number = "host", 3, 1
drawn = []
def setup(): drawn.append(numpy.random.rand(9))  # the first use imports it, and it must be seeded
def time_it(): return kern.ANSWER * drawn[0]
"""


def sketch(numbers):
    array = Array((len(numbers),), "float32", tuple(numbers.tolist()))
    return sketch_of(Answer({}, samples={"result": array}))


def as_first_stored(numbers):
    """Such a sketch holds other elements of the same array."""
    return json.dumps([["", [len(numbers)], "float32", numbers[::-1].tolist(), []]])


@pytest.mark.parametrize(
    ("answers", "story"),
    [
        ([RAMP, RAMP, HALF], [("open", 1, 2)]),
        ([RAMP, RAMP, RAMP * math.nan], [("open", 1, 2)]),
        ([RAMP, RAMP, HALF, RAMP], [("fixed", 1, 2), ("improved", 2, 3)]),
        ([RAMP, RAMP, RAMP * 1.01], []),
        ([RAMP, HALF], []),
        (list(np.random.default_rng(0).random((6, 100))), []),
    ],
)
def test_an_answer_that_was_steady_and_changed_is_a_finding(stored, answers, story):
    for number, answer in enumerate(answers):
        stored.measure(number, 1e-3, answer=sketch(answer))
    assert stored.story() == story


@pytest.mark.parametrize(
    ("earlier", "later", "story"),
    [
        ([RAMP, RAMP], [RAMP, RAMP], []),
        ([RAMP, RAMP, HALF], [HALF], [("open", 1, 2)]),
        ([RAMP, RAMP, HALF], [HALF, HALF, -RAMP], [("open", 1, 2), ("open", 4, 5)]),
        ([RAMP], [2 * RAMP, 3 * RAMP], []),  # it varies by itself
    ],
)
def test_sketches_of_an_earlier_release_are_held_only_against_each_other(
    stored, earlier, later, story
):
    for number, answer in enumerate([*map(as_first_stored, earlier), *map(sketch, later)]):
        stored.measure(number, 1e-3, answer=answer)
    assert stored.story() == story


@pytest.mark.parametrize("damaged", ["{}", "1", "[", "[[1]]", '[["",[100],"float32",[1],[]]]'])
def test_a_sketch_that_cannot_be_read_says_nothing(stored, damaged):
    for number, answer in enumerate([sketch(RAMP), sketch(RAMP), damaged]):
        stored.measure(number, 1e-3, answer=answer)
    assert stored.story() == []


def test_a_new_answer_ranks_first_and_is_never_faster(stored):
    for number, (level, answer) in enumerate([(1, RAMP), (9, RAMP), (9, RAMP), (4, HALF)]):
        stored.measure(number, level, answer=sketch(answer))
    first, second = stored.analyse().findings
    assert (first.lead.is_answer, first.lead.standing_ratio, second.state) == (True, None, "open")
    assert "at worst it is 0 in place of 2" in (stored.publish() / "index.html").read_text()


def test_asv_run_stores_what_the_report_needs(tmp_path):
    project = Project(tmp_path / "repo", SUITE, crucible={"rounds": 1, "max_rounds": 1})
    commits = [
        project.commit(files={"kern.py": f"ANSWER = {answer}"}) for answer in ("1.0", "1.", "2.0")
    ]
    project.asv("run", "ALL")
    project.crucible("report", "--output", tmp_path / "site")
    (finding,) = json.loads((tmp_path / "site/changes.json").read_text())["findings"]
    assert (finding["after"], finding["costs"]) == (commits[2], ["answer"])

    assert "the answer changed" in project.crucible("compare", *commits[1:], status=1)
    project.crucible("compare", *commits[:2], "--fail-on", "answer")
    project.run_of(commits[0]).path.unlink()  # nothing then shows that the answer was steady
    project.crucible("compare", *commits[1:], "--fail-on", "answer")
