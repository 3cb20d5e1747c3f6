"""Each loss is listed once, at its own size, and is accepted by itself."""

import json

import numpy as np
import pytest

from crucible_timer.config import Accepted, load_config, parse_settings
from crucible_timer.model.result import Cost
from crucible_timer.report import ReportSetup, analyse
from crucible_timer.report.analysis.neighbours import OUTCOMES, NeighbourField, Neighbours
from crucible_timer.report.pages.case_labels import CaseLabels
from crucible_timer.report.pages.next_steps import NextSteps
from crucible_timer.timing.probes import peak_memory
from tests.present.records import launch, profile
from tests.report.histories import ADD, facts, measure_apart, on
from tests.report.test_findings import measure_cases, published, text_of


def rows(stored, **settings):
    """Each finding as its state, its range, what is left of it, and how many changes it holds."""
    number = {stored.hash(n): n for n in range(len(stored.hashes) or 100)}
    return [
        (f.state, number[f.before.hash], number[f.after.hash], left, len(f.changes))
        for f in stored.analyse(**settings).findings
        for left in [round(f.lead.standing_ratio, 1)]
    ]


def test_one_loss_on_two_machines_is_one_finding_in_the_range_that_they_share(in_git):
    measure_apart(in_git, lambda case, commit: 200 if case == 0 and commit >= 5 else 100)
    assert rows(in_git) == [("open", 4, 6, 2, 2)]
    document = published(in_git)
    ends = [in_git.hash(number)[:8] for number in (4, 6)]
    assert " ".join(["bisect", *ends]) in document["findings"][0]["next_steps"][0]
    assert {change["after"] for change in document["changes"]} == {in_git.hash(6), in_git.hash(8)}
    page = text_of(in_git.folder / f"site/commit/{in_git.hash(8)}.html")
    assert f"among the findings of {ends[1]}" in page


def test_cases_that_one_machine_saw_together_go_to_their_own_commits(in_git):
    measure_apart(in_git, lambda case, commit: 100 * (2 + case) if commit > case else 100)
    assert rows(in_git) == [("open", n, n + 1, 2 + n, 2) for n in (2, 1, 0)]


def test_a_range_that_holds_two_losses_is_blamed_on_neither(in_git):
    measure_apart(in_git, lambda _, commit: [100, 300, 300, 600][min(commit, 3)], ["1"])
    assert rows(in_git) == [("open", 0, 1, 3, 2), ("open", 2, 3, 2, 1)]


def test_a_large_loss_does_not_hide_behind_two_small_ones_in_its_range(in_git):
    in_git.measure_all([1, 1.1, 1.1, 1.2, 1.2], machine="fine")
    for number, level in ((0, 1), (4, 9)):
        in_git.measure(number, level, on(gpu="Other"), machine="coarse")
    assert rows(in_git)[0] == ("open", 0, 4, 9, 1)


@pytest.mark.parametrize(
    ("fine_takes_more", "expected"),
    [(True, [("open", 2, 3, 3, 2), ("open", 0, 1, 2, 2)]), (False, [("open", 0, 1, 2, 3)])],
)
def test_a_time_is_narrowed_by_times_and_memory_by_memory(in_git, fine_takes_more, expected):
    for machine, numbers in (("fine", range(5)), ("coarse", (0, 4))):
        for number in numbers:
            takes_more = number >= 3 and (fine_takes_more or machine == "coarse")
            costs = [Cost(peak_memory.KIND, (2**24 * (3 if takes_more else 1),))]
            in_git.measure(number, 1 + bool(number), on(gpu=machine), machine=machine, costs=costs)
    assert rows(in_git) == expected


def test_a_drift_that_another_machine_sees_as_a_step_is_one_finding(in_git):
    in_git.measure_all(1.012 ** np.clip(np.arange(12) - 1, 0, 9), machine="fine")
    for number, level in ((0, 1), (11, 1.11)):
        in_git.measure(number, level, on(gpu="Other"), machine="coarse")
    (finding,) = in_git.analyse().findings
    assert [change.step.kind for change in finding.changes] == ["step", "drift"]


def test_a_loss_is_not_listed_again_for_a_machine_that_stopped(stored):
    stored.measure_all([1, 1, 2, 2], machine="old")
    for number in (0, 3, 20, 40, 60):
        stored.measure(number, 3 if number else 1, on(gpu="New GPU"), machine="new")
    assert rows(stored) == [("open", 1, 2, 3, 2)]


def test_a_commit_is_not_blamed_for_later_losses(in_git):
    in_git.measure_all([1, 1, 1.1, 1.1, 3.3, 3.3])
    assert rows(in_git) == [("open", 3, 4, 3, 1), ("open", 1, 2, 1.1, 1)]
    accepted = (Accepted(in_git.hash(4), "fine"),)
    assert rows(in_git, accepted=accepted)[0] == ("open", 1, 2, 1.1, 1)


def test_what_has_come_back_of_a_loss_is_not_lost_again_with_a_later_one(in_git):
    in_git.measure_all([1, 1, 5, 5, 1.5, 1.5, 6, 6])
    assert rows(in_git)[:2] == [("open", 5, 6, 4, 1), ("open", 1, 2, 1.5, 1)]


@pytest.mark.parametrize("seed", range(6))
def test_a_copied_entry_accepts_its_own_row_and_no_other(in_git, seed):
    random = np.random.default_rng(seed)
    levels = 100 * random.choice([1, 1.5, 3], (3, 12), p=[0.8, 0.1, 0.1]).cumprod(axis=1)
    measure_apart(in_git, lambda case, commit: levels[case, commit])
    analysis = in_git.analyse()

    def open_rows(findings):
        return [(f.span, sorted(f.cases), len(f.changes)) for f in findings if f.state == "open"]

    assert len(analysis.findings) > 2
    for finding in analysis.findings:
        entry = json.loads(NextSteps(analysis, CaseLabels(())).of(finding.changes)[1].text)
        after = in_git.analyse(accepted=parse_settings({"accepted": [entry]}, "config").accepted)
        others = [one for one in analysis.findings if one is not finding]
        assert open_rows(after.findings) == open_rows(others)
        for change in finding.changes:  # and the row's range holds a commit that did slow it
            steps = np.flatnonzero(np.diff(levels["abc".index(change.case[-3])])) + 1
            assert any(change.told_span.holds(in_git.hash(number)) for number in steps)


def test_an_entry_names_a_whole_benchmark_briefly_and_outlives_a_narrowed_range(in_git):
    measure_apart(in_git, lambda _, commit: 200 if commit >= 5 else 100)
    entry = json.loads(published(in_git)["findings"][0]["next_steps"][1])
    assert entry["benchmark"] == r"^add\.Add\.time_add(\(.*\))?$"
    assert 'inside "crucible"' in text_of(in_git.folder / "site/index.html")
    older = (Accepted(in_git.hash(8), "fine", entry["benchmark"]),)
    assert rows(in_git, accepted=older) == [("accepted", 4, 6, 2, 6)]


def test_accepted_at_the_top_of_the_config_is_reported(in_git):
    in_git.measure_all([1, 1, 2, 2])
    in_git.configure(accepted=[{"commit": in_git.hash(2), "reason": "fine"}])
    analysis = analyse(ReportSetup.from_config(load_config(in_git.folder / "asv.conf.json")))
    assert 'Move it inside "crucible"' in analysis.unmatched[0]


@pytest.mark.parametrize(
    ("spikes", "state"),
    [((5, 12, 29), "unproven"), ((5, 29), "open"), ((5, 12, 28, 29), "open")],
)
def test_one_result_of_a_metric_that_often_swings_as_far_is_unproven(stored, spikes, state):
    for number in range(30):
        value = (5.8 if number in spikes else 1.0) + 0.001 * (number % 3)
        stored.stock(number, "a.track_error", value, unit="error")
    assert stored.story()[-1][0] == state
    is_told = "swung as far and back 2 times" in text_of(stored.publish() / "index.html")
    assert is_told == (state == "unproven")


def test_a_step_that_only_the_history_shows_has_no_interval_that_spans_zero(stored):
    stored.measure_all([1.0] * 10 + [1.06] * 10)
    stored.measure(9, 1.0, noise=0.1)
    analysis = stored.analyse()
    (change,) = analysis.changes
    cell = Neighbours(analysis).cells(change.series.track)[:, change.step.after]
    assert OUTCOMES[int(cell[NeighbourField.OUTCOME])] == (
        "slower",
        "by the history around these two results",
    )
    assert np.isnan(cell[NeighbourField.RATIO_LOW])


def test_the_list_of_commits_marks_a_failure_and_a_new_driver(stored):
    measure_cases(stored, [1, None, 1, 1], [1, None, None, 1])
    stored.measure(4, [1, 1], on(driver="590"))
    log = text_of(stored.publish() / "commits.html")
    assert f"{stored.hash(1)[:8]} broke 2 cases" in log and log.count("broke") == 1
    assert f"{stored.hash(4)[:8]} driver 580.1 → 590" in log


def test_a_step_shows_each_kernels_time_and_the_share_of_the_limit(stored):
    old = profile(launch(60, "_rms"), launch(20, "_cast"), launch(20, "_cast"))
    new = profile(launch(150, "_rms"), launch(50, "_scale"))
    for number, (level, seen) in enumerate([(100e-6, old)] * 2 + [(200e-6, new)] * 2):
        stored.measure(number, level, facts(bytes_moved=240e6), profile=seen)
    kernels = published(stored)["changes"][0]["kernels"]
    assert kernels[2] == {"name": "_cast", "before": pytest.approx(40e-6), "after": None}
    text = text_of(stored.folder / "site/index.html")
    assert "_rms 60.00 µs 150.0 µs +150.0% _scale not run 50.00 µs _cast 40.00 µs not run" in text
    assert "50% → 25% of the GPU’s rated peak bandwidth" in text
    assert "GB/s 25% of rated peak" in text


@pytest.mark.parametrize(
    ("gpu", "host", "label"),
    [
        ("NVIDIA NVIDIA H200", "box", "NVIDIA H200 (box)"),
        ("NVIDIA H200", "NVIDIA-H200-ci", "NVIDIA-H200-ci"),
    ],
)
def test_a_machines_label_says_its_gpu_once(stored, gpu, host, label):
    stored.measure(0, {ADD: 1}, on(gpu=gpu), machine=host)
    assert stored.analyse().history.series[0].track.label == label
