import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.cli.bisect_text import describe
from crucible_timer.git import git
from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.verdicts import CaseVerdict, Summary
from crucible_timer.stats.interval import Estimate
from crucible_timer.stats.rule import judge_estimates
from crucible_timer.stats.values import judge_exact
from crucible_timer.workflows.bisecting.bisect import Bisection, Culprit
from crucible_timer.workflows.bisecting.lines import Suspect
from crucible_timer.workflows.bisecting.narrowing import search
from tests.projects import SCRIPTED
from tests.workflows.suites import BROKEN, UNBUILDABLE

FIRST = r"\(1\)"


def run_search(levels, width=0.002):
    """`levels` has each case's time at each commit, None where broken. Also counts the checks."""
    checks = []

    def one(name, base, head, width):
        before, after = levels[name][base], levels[name][head]
        if after is None:
            return Judgement(Verdict.FAILED, Reason.HEAD_FAILED)
        sides = [Estimate(v, v * (1 - width), v * (1 + width)) for v in (before, after)]
        return judge_estimates(*sides, Thresholds())

    def judge(base, head, names):
        checks.append((base, head))
        return {name: one(name, base, head, width) for name in names}

    last = len(next(iter(levels.values()))) - 1
    findings = search(last, {name: one(name, 0, last, 0.002) for name in levels}, judge)
    return {found.name: (found.before, found.after, bool(found.step)) for found in findings}, checks


@given(st.integers(1, 200), st.integers(1, 200))
def test_a_step_is_found_in_few_checks_that_cases_share(good, bad):
    line = [1.0] * good + [1.03] * bad
    found, checks = run_search({"a": line, "b": line})
    assert found == dict.fromkeys("ab", (good - 1, good, True))
    assert len(checks) <= math.ceil(math.log2(good + bad - 1)) + 1


@given(st.integers(1, 30), st.integers(1, 30), st.sets(st.integers(1, 58)))
def test_broken_commits_leave_the_narrowest_true_range(good, bad, broken):
    line = [1.0] * good + [1.1] * bad
    line[1:-1] = [None if i in broken else line[i] for i in range(1, len(line) - 1)]
    before = max(i for i, level in enumerate(line) if level == 1.0)
    assert run_search({"a": line})[0] == {"a": (before, line.index(1.1), True)}


def test_cases_with_different_causes_part_ways():
    found, _ = run_search({"a": [1] * 3 + [2] * 13, "b": [1] * 12 + [2] * 4})
    assert found == {"a": (2, 3, True), "b": (11, 12, True)}


def test_a_drift_is_laid_on_no_commit():
    assert run_search({"a": [1.004**i for i in range(30)]})[0] == {"a": (0, 29, False)}


def measured(ratio, width=0.002):
    sides = [Estimate(v, v / (1 + width), v * (1 + width)) for v in (1, ratio)]
    return judge_estimates(*sides, Thresholds())


def answer(line, last_steps):
    """What `bisect` says where the checks of a commit against its parent come out as given."""
    last, steps = len(line) - 1, iter(last_steps)

    def judge(base, head, names):
        return {"a": next(steps) if base else measured(line[head])}

    overall = measured(line[last])
    (found,) = search(last, {"a": overall}, judge)
    suspects = tuple(Suspect(f"c{n}", "", None) for n in range(found.before + 1, found.after + 1))
    cause = Culprit("a", overall, f"c{found.before}", suspects, found.step, found.gradual)
    ends = [CaseVerdict("a", Verdict.SLOWER, head=Summary(line[last]))]
    return "\n".join(describe(Bisection("c0", f"c{last}", ends, [cause], 0))[0])


UNPROVEN_JUMP = measured(10.3).withheld(Reason.NOT_REPRODUCED)
UNSTEADY_JUMP = Judgement(Verdict.INCONCLUSIVE, Reason.UNSTEADY_CLOCKS, 10.3)


@pytest.mark.parametrize(
    ("last_steps", "words"),
    [
        ([UNPROVEN_JUMP, measured(10.3)], "First slow commit: c5"),
        ([measured(1), measured(10.3)], "First slow commit: c5"),
        ([UNPROVEN_JUMP] * 3, "Likely the first slow commit: c5"),
        ([UNSTEADY_JUMP, measured(2, 3), measured(2, 3)], "crucible-timer check c4 c5"),
        ([measured(2, 3)] * 3, "too noisy to place"),
        ([measured(1)] * 3, "too noisy to place"),
    ],
)
def test_a_jump_that_noise_obscures_is_not_called_gradual(last_steps, words):
    said = answer([1] * 5 + [10.3] * 4, last_steps)
    assert words in said and "gradually" not in said


@pytest.mark.parametrize(("good", "bad"), [(64, 72), (0, 128), (900, 600), (5, 0)])
def test_an_exact_value_is_followed_whichever_way_is_worse(good, bad):
    line = [good] * 6 + [bad] * 3

    def judge(base, head, names):
        values = line[base], line[head]
        return {"a": judge_exact(*values, "unit", Thresholds(), higher_is_better=bad < good)}

    overall = judge(0, 8, "a")
    (found,) = search(8, overall, judge)
    cause = Culprit(
        "a", overall["a"], f"c{found.before}", (Suspect(f"c{found.after}"),), found.step
    )
    ends = [CaseVerdict("a", Verdict.SLOWER, head=Summary(bad))]
    said = "\n".join(describe(Bisection("c0", "c8", ends, [cause], 0))[0])
    assert found.before == 5 and "First slow commit: c6" in said and "the rest" not in said


def test_a_drift_is_called_gradual():
    assert "gradually" in answer([1.004**i for i in range(30)], [measured(1.004)])


def test_noise_ends_the_search_with_a_range():
    found, checks = run_search({"a": [1] * 40 + [1.03] * 60}, width=0.05)
    assert found == {"a": (0, 99, True)} and len(checks) == 3


def test_bisect_steps_over_broken_commits_and_says_what_is_left(project):
    good = project.commit(1e-3)
    project.commit(1.0001e-3)
    project.commit(files=UNBUILDABLE)
    (project.root / "pyproject.toml").unlink()
    project.commit(1e-3)
    culprit = project.commit(1.2e-3, subject="Use \x1b[31mfewer[/] warps")
    project.commit(1.25e-3)
    output = project.crucible("bisect", good, "HEAD", "-b", FIRST)
    assert f"First slow commit: {culprit} Use \\x1b[31mfewer[/] warps" in output
    assert "stepped over" in output and "- kernel n=1: +20.0%" in output and "of +25.0%" in output
    assert not project.results_dir.exists()


def test_bisect_gives_a_range_or_no_regression_rather_than_guess(project):
    good = project.commit(1e-3)
    broken = project.commit(files=BROKEN)
    bad = project.commit(2e-3)
    fixed = project.commit(1e-3)
    output = project.crucible("bisect", good, bad, "-b", FIRST)
    assert f"Somewhere in {good[:8]}..{bad[:8]}, 2 commits" in output and "First" not in output
    assert "No regression between" in project.crucible("bisect", good, fixed, "-b", FIRST)
    assert "Cannot compare" in project.crucible("bisect", broken, bad, "-b", FIRST, status=2)
    project.crucible("bisect", good, bad, "-b", "absent", status=3)


def test_bisect_says_how_to_look_inside_a_merge(project):
    good = project.commit(1e-3)
    git(project.root, "switch", "--create", "topic")
    inside = project.commit(2e-3)
    git(project.root, "switch", "main")
    git(project.root, "merge", "--no-ff", "topic", "-m", "Merge")
    output = project.crucible("bisect", good, "HEAD", "-b", FIRST)
    assert git(project.root, "rev-parse", "HEAD") in output
    assert "a merge" in output and inside[:8] in output


def test_the_causes_are_those_of_the_step_alone(project):
    def kernel(name, waits):
        code = f"import time\ndef {name}(): time.sleep({waits})\nrun = {name}"
        return {"kern/work.py": code}

    suite = SCRIPTED.replace("return", "__import__('kern.work').work.run(); return")
    project.configure(crucible={"rounds": 4, "max_rounds": 8, "samples": 3})
    good = project.commit(1e-3, kernel("quick", 0) | {"benchmarks/bench.py": suite})
    project.commit(2e-3, kernel("culprit", 0.003))
    project.commit(files=kernel("renamed", 0.003))
    ends, _, step = project.crucible("bisect", good, "HEAD", "-b", FIRST).partition("First slow")
    assert "- renamed takes" in ends and "- culprit takes" in step and "renamed" not in step


def test_bisect_follows_the_branch_that_good_is_on(project):
    root = project.root
    project.commit(1e-3)
    git(root, "switch", "--create", "topic")
    good = project.commit(files={"a": ""})
    on_topic = project.commit(2e-3)
    git(root, "switch", "main")
    on_main = project.commit(files={"kern/other.py": ""})
    git(root, "merge", "topic", "-m", "Merge")
    assert f"First slow commit: {on_topic}" in project.crucible("bisect", good, "HEAD", "-b", FIRST)

    git(root, "switch", "--detach", on_main)
    slow = project.commit(3e-3)
    git(root, "merge", good, "-m", "Merge")
    output = project.crucible("bisect", good, "HEAD", "-b", FIRST)
    assert f"bisect $(git merge-base {good[:8]} {slow[:8]}) {slow[:8]}" in output
