"""What the report makes of the histories that real projects have."""

import math
import tarfile
from pathlib import Path

import pytest

from crucible_timer.config import Accepted
from crucible_timer.model.result import Sampling
from crucible_timer.report import State, analyse, write_report
from crucible_timer.report.setup import ReportSetup
from crucible_timer.store.confirmations import Confirmation, append_confirmations
from crucible_timer.store.details import details_path
from tests.report.histories import ADD, ENV, Stored, facts, git, on

FAST, SLOW = 100e-6, 120e-6
STEP = [FAST] * 3 + [SLOW] * 3
BARTZ = Path(__file__).parents[3] / "shared" / "data" / "bartz-results.tar.xz"


def test_a_step_is_an_open_regression_of_the_right_size(in_git):
    in_git.measure_all(STEP)
    analysis = in_git.analyse()
    (change,) = analysis.changes
    assert (change.state, change.after.subject, change.suspects) == (State.OPEN, "Change 3", 1)
    low, high = change.judgement.ratio_ci
    assert 1.19 < low < change.judgement.ratio < high < 1.21
    assert (analysis.headline, analysis.mood) == ("1 open regression", "bad")


def test_a_level_history_has_nothing_to_report(in_git):
    in_git.measure_all([FAST] * 6)
    analysis = in_git.analyse()
    assert (analysis.changes, analysis.history.notes) == ([], [])
    assert (analysis.headline, analysis.mood) == ("No open regressions", "good")


@pytest.mark.parametrize(
    ("levels", "sampling", "why"),
    [([FAST], Sampling("cuda"), "no earlier"), (STEP, Sampling("cuda", quick=True), "quick")],
)
def test_what_could_not_be_judged_is_not_called_good(stored, levels, sampling, why):
    stored.measure_all(levels, facts=facts(sampling=sampling))
    analysis = stored.analyse()
    assert (analysis.headline, analysis.mood) == ("Nothing could be judged yet", "unsure")
    assert why in next(iter(analysis.unjudged.values()))


def test_a_revert_fixes_it(stored):
    stored.measure_all([FAST, FAST, SLOW, FAST, FAST])
    assert stored.story() == [("fixed", 1, 2), ("improved", 2, 3)]


def test_small_losses_add_up_to_one_drift(stored):
    stored.measure_all([FAST * 1.002**number for number in range(50)])
    (change,) = stored.analyse().changes
    assert (change.step.kind, change.state) == ("drift", State.OPEN)
    assert change.step.after - change.step.before > 35


def test_a_benchmarks_own_least_effect_wins_over_the_configs(stored):
    stored.measure_all(STEP)
    assert stored.story(min_effect=0.3) == []
    stored.declare(min_effect=0.1)
    assert stored.story(min_effect=0.3) == [("open", 2, 3)]


@pytest.mark.parametrize(
    "later",
    [
        on(driver="590"),
        on(versions={"torch": "2.12"}),
        on(gpu="Another GPU"),
        facts(sampling=Sampling("cuda", l2="warm")),
    ],
)
def test_no_commit_is_blamed_for_a_new_environment_or_setting(stored, later):
    for number, level in enumerate(STEP):
        stored.measure(number, level, facts() if level == FAST else later)
    assert stored.story() == [("break", 2, 3)]


def test_nor_in_stock_results(stored):
    for number, level in enumerate([1.0] * 8 + [2.0] * 8):
        stored.stock(number, "a.time_a", level, 0.01, params={"cpu": f"CPU {level}"})
    assert stored.story() == [("break", 7, 8)]


def test_an_old_version_stays_behind_a_break(stored):
    stored.measure_all([FAST] * 3)
    stored.declare(version="v2")
    stored.measure(3, SLOW)
    analysis = stored.analyse()
    assert stored.story() == [("break", 2, 3)]
    assert len(analysis.history.series[0].rows) == 4
    assert list(analysis.unjudged.values()) == ["the benchmark's code changed"]


def test_cases_match_by_value_and_a_dropped_one_stays_visible(stored):
    stored.declare(params=[["1", "2"]], param_names=["n"])
    stored.measure_all([[FAST, SLOW], [SLOW, SLOW], [SLOW, SLOW]])
    stored.declare(params=[["2", "3"]], param_names=["n"])
    stored.measure(3, {ADD: [SLOW, FAST]})
    series = [(s.case.name, len(s.rows), s.retired) for s in stored.analyse().history.series]
    assert series == [(f"{ADD}(2)", 4, False), (f"{ADD}(3)", 1, False), (f"{ADD}(1)", 3, True)]
    assert stored.story() == [("retired", 0, 1)]


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -math.inf, 0, -1.0, 1e308, "1"])
def test_one_bad_value_leaves_the_rest_alone(stored, bad):
    stored.measure_all(STEP)
    stored.write(1, {ADD: [[bad], [], "v1"]})
    assert stored.story() == [("open", 2, 3)]
    assert (stored.publish() / "index.html").exists()


def test_a_failure_counts_only_while_it_lasts(stored):
    stored.measure_all([FAST, None])
    assert stored.analyse().headline == "1 failing case"
    stored.measure(2, FAST)
    assert stored.analyse().headline == "No open regressions"


def test_gits_order_wins_over_dates(in_git):
    paths = [in_git.measure(number, level, facts=None) for number, level in enumerate(STEP)]
    paths[0].write_text(paths[0].read_text().replace('"date": 175', '"date": 185'))
    assert in_git.story() == [("open", 2, 3)]


def test_a_shallow_clone_keeps_the_regressions_of_commits_it_lacks(in_git, tmp_path):
    in_git.measure_all(STEP + [SLOW] * 6)
    git(tmp_path, "clone", "-q", "--depth=2", in_git.folder.as_uri(), "shallow")
    analysis = analyse(ReportSetup(in_git.results, repo=tmp_path / "shallow", branches=("main",)))
    assert [change.after.hash for change in analysis.changes] == [in_git.hash(3)]
    assert "10 of 12 commits are placed by date" in analysis.history.notes[0]


def test_an_unmerged_commit_is_shown_but_not_held_against_the_branch(in_git):
    in_git.measure_all([FAST] * 4)
    in_git.hashes += in_git.commit_all(["Try it"], "topic", in_git.hash(3), first=12)
    in_git.measure(12, SLOW)
    analysis = in_git.analyse(branches=("main",))
    assert analysis.changes == []
    assert analysis.history.series[0].off_branch.tolist() == [False] * 4 + [True]
    assert "off the first-parent line" in analysis.history.notes[0]
    (change,) = in_git.analyse(branches=("main", "topic")).changes
    assert (change.series.track.line.branch, change.after.subject) == ("topic", "Try it")


def test_a_step_that_two_branches_share_is_listed_once(in_git):
    in_git.measure_all(STEP)
    in_git.hashes += in_git.commit_all(["Release"], "stable", in_git.hash(4), first=12)
    in_git.measure(12, SLOW)
    (change,) = in_git.analyse(branches=("main", "stable")).changes
    assert change.series.track.line.branch == "main"


def test_passing_ci_hosts_make_one_history(stored):
    for number, level in enumerate(STEP):
        stored.measure(number, level, machine=f"runner-{number}")
    (change,) = stored.analyse().changes
    assert (change.machine, change.machine_dir.name) == ("runner-3", "runner-3")


def test_machines_and_environments_that_measure_side_by_side_stay_apart(stored):
    for machine, env in (("a", ENV), ("b", ENV), ("c", ENV), ("c", "other")):
        stored.measure_all(STEP if env == "other" else [FAST] * 6, machine=machine, env=env)
    analysis = stored.analyse()
    assert len(analysis.history.series) == 4
    assert [(change.machine, change.env_name) for change in analysis.changes] == [("c", "other")]


def test_any_file_name_is_read_and_the_latest_full_result_wins(stored):
    stored.measure_all([FAST] * 3)
    stored.measure(2, SLOW, file="elsewhere/2026-01-02T03_04.json", started_at=2)
    quick = facts(sampling=Sampling("cuda", quick=True))
    stored.measure(2, FAST, quick, file="elsewhere/quick.json", started_at=3)
    assert stored.story() == [("open", 1, 2)]


def test_a_stock_historys_own_noise_widens_its_intervals(stored):
    levels = [1.0, 1.08, 0.97, 1.05, 0.93, 1.02, 1.09, 0.95, 1.0, 1.07, 0.94, 1.03]
    for number, level in enumerate(levels + [2 * level for level in levels]):
        stored.stock(number, "a.time_a", level, reach=0.002)
    assert stored.story() == [("open", 11, 12)]


@pytest.mark.parametrize(
    ("unit", "declared", "patterns", "state"),
    [
        ("GB/s", None, (), "open"),
        ("items per second", None, (), "open"),
        ("Hz", None, (), "open"),
        ("kHz", None, (), "open"),
        ("steps/min", None, (), "open"),
        ("tokens_per_second", None, (), "open"),
        ("TFLOPS", None, (), "open"),
        ("points", True, (), "open"),
        ("points", None, ("track_score",), "open"),
        ("points", None, (), "improved"),
        ("ms/step", None, (), "improved"),
        ("errors/s", False, ("track_score",), "improved"),
    ],
)
def test_a_drop_is_the_regression_where_more_is_better(stored, unit, declared, patterns, state):
    stored.declare("a.track_score", clock=None, unit=unit, higher_is_better=declared)
    for number, value in enumerate([100, 100, 100, 50, 50]):
        stored.stock(number, "a.track_score", value)
    assert stored.story(higher_is_better=patterns) == [(state, 2, 3)]


@pytest.mark.parametrize(
    ("number", "pattern", "state"),
    [(5, "", "accepted"), (3, "time_add", "accepted"), (2, "", "open"), (5, "other", "open")],
)
def test_accepting_takes_any_commit_of_the_step_measured_or_not(in_git, number, pattern, state):
    for measured in (0, 1, 2, 5, 6):
        in_git.measure(measured, FAST if measured < 3 else SLOW)
    accepted = (Accepted(in_git.hash(number)[:7], "worth it", pattern),)
    assert in_git.story(accepted=accepted) == [(state, 2, 5)]
    assert bool(in_git.analyse(accepted=accepted).unmatched) == (state == "open")


@pytest.mark.parametrize(
    ("verdicts", "version", "state"),
    [
        ([], "v1", "unproven"),
        (["slower"], "v1", "open"),
        (["same"], "v1", "refuted"),
        (["inconclusive"], "v1", "unproven"),
        (["slower", "same", "inconclusive"], "v1", "refuted"),
        (["slower"], "v0", "unproven"),
    ],
)
def test_a_small_step_across_cards_waits_for_a_paired_outcome(stored, verdicts, version, state):
    for number in range(6):
        stored.measure(number, *((FAST, facts()) if number < 3 else (FAST * 1.04, on(card="two"))))
    step = (ENV, ADD, version, stored.hash(2), stored.hash(3))
    outcomes = [Confirmation(*step, verdict, "why", 1.03, (1.02, 1.05)) for verdict in verdicts]
    append_confirmations(stored.results / "box", outcomes)
    (change,) = stored.analyse().changes
    assert change.state == state
    assert (change.judgement.ratio == 1.03) == (state != "unproven")


def test_without_details_the_verdict_stands_and_cpu_timing_is_still_said(stored):
    stored.declare(clock="host")
    for number, level in enumerate(STEP):
        details_path(stored.measure(number, level)).unlink()
    (change,) = stored.analyse().changes
    assert (change.state, change.labels) == (State.OPEN, ("CPU timing",))


def test_a_history_shared_among_processes_reads_the_same(tmp_path, monkeypatch):
    stored = Stored(tmp_path)
    stored.measure_all(STEP)
    alone = (stored.publish() / "changes.json").read_text()
    monkeypatch.setattr("crucible_timer.report.results.reading._FILES_IN_A_BATCH", 1)
    monkeypatch.setattr("crucible_timer.report.results.points.Points.is_large", True)
    assert (stored.publish() / "changes.json").read_text() == alone
    assert stored.hash(3) in alone


@pytest.mark.skipif(not BARTZ.exists(), reason="needs the results of bartz-org/bartz")
def test_a_real_stock_history(tmp_path):
    with tarfile.open(BARTZ) as archive:
        archive.extractall(tmp_path, filter="data")
    analysis = analyse(ReportSetup(tmp_path / "bartz" / "results"))
    write_report(analysis, tmp_path / "site")
    history = analysis.history
    assert (len(history.commits), len(history.points.runs), history.problems) == (9, 18, [])
    worst = [(f.after.short, round(f.lead.standing_ratio)) for f in analysis.findings[:3]]
    assert worst == [("e3d503c5", 21), ("485be21f", 9), ("d549d06f", 4)]
    standing = {(change.name, change.machine[:5]) for change in analysis.in_state(State.OPEN)}
    assert ("speed.RunMcmc.time_run_mcmc('run', 0, 'warm')", "gatto") in standing
    assert ("speed.GbartGeneric.time_gbart(0, 6, 'cold', False)", "a4000") in standing
    assert {change.machine for change in analysis.changes} == {
        run.machine for run in history.points.runs
    }
