"""The loop, the pool and the survey, with real workers and a scripted step."""

import contextlib
from dataclasses import replace

import pytest

from crucible_timer.asv_plugin import open_project
from crucible_timer.engine import rounds
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.messages import Footprint, Surveyed, Timed
from crucible_timer.engine.pool import pool_size
from crucible_timer.engine.survey import survey, treat_alike
from crucible_timer.engine.tally import Tally
from crucible_timer.engine.turns import Turn
from crucible_timer.errors import CrucibleError
from crucible_timer.model.round import Audit, Round, Tier
from crucible_timer.model.side import Context
from crucible_timer.sides.side import Side
from tests.projects import ONE, TWO, Project

# Each worker writes down when it is being set up or timed, and stalls until all are set up.
TOGETHER = """
import os, pathlib, time
clock, number, samples, warmup_time = "host", 1, 3, 0
folder = pathlib.Path(os.environ["MEETING"])

def note(what):
    with (folder / "log").open("a") as log:
        print(what, os.getpid(), file=log)

def setup():
    note("setup")
    while (folder / "wait").exists() and (folder / "log").read_text().count("setup") < 4:
        time.sleep(0.01)
    note("ready")

def time_it(loops):
    note("call")
    return 1e-3
"""


@contextlib.contextmanager
def two_sides(project):
    commits = project.commit(1e-3), project.commit(2e-3)
    with open_project(project.root / "asv.conf.json") as opened:
        cases = opened.select(commits).cases(opened.config)
        yield [Measurement(opened.engine, Side(opened.environments[0], c), cases) for c in commits]


def test_workers_get_ready_together_and_then_sample_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("MEETING", str(tmp_path))
    monkeypatch.setenv("CRUCIBLE_WORKERS", "4")
    with two_sides(Project(tmp_path / "repo", TOGETHER, crucible={"rounds": 2})) as sides:
        survey(sides, sides[0].tallies)
        (tmp_path / "log").unlink()
        (tmp_path / "wait").touch()
        rounds.take_rounds(sides, rounds.FixedPlan(sides[0]), Turn(print))
    lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert [what for what, _ in lines[:8]] == ["setup"] * 4 + ["ready"] * 4
    callers = [pid for _, pid in lines[8:]]
    assert len(set(callers)) == 4 and callers == sorted(callers, key=callers.index)


def test_the_pool_follows_the_cards_memory_and_unsteady_rounds_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CRUCIBLE_WORKERS", "16")
    with two_sides(Project(tmp_path)) as sides:

        def size(card_gib, free_gib):
            needs = Footprint(1, card_gib * 2**30, free_gib * 2**30)
            sides[1].tallies[ONE].surveyed = Surveyed(Audit(), footprint=needs)
            return pool_size(sides, [ONE, TWO])

        assert [size(1, 80), size(10, 80), size(60, 80), size(1, 0)] == [16, 5, 1, 1]

        def scripted(step, assignments, size):
            for measurement, tallies in assignments:
                for tally in tallies:
                    taken[measurement, tally.case.name] += 1
                    is_third = taken[measurement, ONE] == 3 and measurement is sides[1]
                    tier = Tier.C if tally.case.name == TWO or is_third else Tier.B
                    tally.add(Timed(Round((1e-3,), "cuda", tier=tier), None, None))

        taken = {(side, name): 0 for side in sides for name in (ONE, TWO)}
        monkeypatch.setattr(rounds, "run_assignments", scripted)
        rounds.take_rounds(sides, rounds.FixedPlan(sides[0]), Turn(print))
    assert [taken[side, ONE] for side in sides] == [9, 9]
    assert [(len(r.rounds), r.facts.tier) for r in (s.result(ONE).result for s in sides)] == [
        (8, "B")
    ] * 2
    assert sides[0].result(TWO).result.facts.tier is Tier.C and taken[sides[0], TWO] <= 12


def test_both_sides_get_the_same_streams_and_a_case_records_its_own_card():
    from tests.engine.test_tally import CASE

    other_card = Context(gpu="Other", card="GPU-1")
    base = Tally(CASE, surveyed=Surveyed(Audit(spare_streams=30), context=other_card))
    head = Tally(replace(CASE, isolate=True), surveyed=Surveyed(Audit(spare_streams=8)))
    treat_alike([base, head])
    assert base.task.audit == head.task.audit == Audit(spare_streams=8) and base.alone
    assert base.measured(Context(card="GPU-0")).result.facts.context == other_card


@pytest.mark.parametrize("stated", ["0", "many"])
def test_a_bad_number_of_workers_is_named(stated, monkeypatch):
    monkeypatch.setenv("CRUCIBLE_WORKERS", stated)
    with pytest.raises(CrucibleError, match="CRUCIBLE_WORKERS"):
        pool_size([], [])
