"""The order of commits, and which GPU measures what."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.sweep.commit_order import coarse_to_fine, in_runs
from crucible_timer.sweep.plan import CaseGroup, Schedule
from measurements.sweep_scaling import Costs, simulate


def test_commits_go_coarse_to_fine():
    assert coarse_to_fine(range(9)) == [0, 8, 4, 2, 6, 1, 3, 5, 7]


@given(st.integers(0, 100))
def test_every_commit_comes_once(count):
    assert sorted(coarse_to_fine(range(count))) == list(range(count))


@given(st.integers(0, 100))
def test_runs_are_of_neighbours_and_hold_every_commit_once(count):
    runs = [list(run) for run in in_runs(range(count))]
    assert sorted(one for run in runs for one in run) == list(range(count))
    assert all(run == list(range(run[0], run[0] + len(run))) and len(run) <= 8 for run in runs)


def test_both_ends_come_first_and_then_the_middle():
    assert [run[0] for run in in_runs(range(26))] == [0, 25, 9, 1, 17]


def play(costs_s, slots, cards_at, earlier_gpus=(), after_each_step=lambda stored: None):
    """Each step, every GPU that `cards_at(step)` names does one job. Returns who stored what."""
    plan = Schedule(CaseGroup({name: (1 << slots) - 1}, earlier_gpus) for name in costs_s)
    stored = {name: {} for name in costs_s}
    for step in range(10 * slots + 100):
        plan.use(cards_at(step))
        for card in cards_at(step):
            if work := plan.next_for(card):
                results = {name: (card, costs_s[name]) for name in work[1]}
                duration_s = 1 + sum(costs_s[name] for name in work[1])
                for slot, ready in plan.finish(card, work[0], results, duration_s):
                    for name, by in ready.items():
                        stored[name][slot] = by
        after_each_step(stored)
    assert not plan.unstored
    assert all(sorted(history) == list(range(slots)) for history in stored.values())
    return stored


def on_one_card_each(stored):
    assert all(len(set(history.values())) <= 1 for history in stored.values())


def test_a_costly_case_gets_a_card_to_itself():
    costs_s = {"slow": 30.0} | dict.fromkeys("abcdefghi", 3.0)
    stored = play(costs_s, 40, lambda step: "XY", after_each_step=on_one_card_each)
    assert [name for name in costs_s if stored[name][0] == stored["slow"][0]] == ["slow"]


def test_late_cards_get_work_and_an_interrupt_would_never_find_a_history_mixed():
    costs_s = dict.fromkeys("abcdefgh", 5.0)
    stored = play(costs_s, 40, lambda step: "W" if step < 5 else "WXYZ", (), on_one_card_each)
    assert Counter(history[0] for history in stored.values()) == dict.fromkeys("WXYZ", 2)


def test_a_card_that_comes_near_the_end_is_not_worth_starting_afresh():
    stored = play(dict.fromkeys("abcd", 5.0), 40, lambda step: "W" if step < 38 else "WX")
    assert {card for history in stored.values() for card in history.values()} == {"W"}


def test_cases_return_to_the_card_of_their_earlier_results():
    stored = play({"a": 1.0, "b": 1.0}, 9, lambda step: "X" if step < 3 else "XH", ["gone", "H"])
    assert {card for history in stored.values() for card in history.values()} == {"H"}


@given(
    st.lists(st.floats(0.1, 50), min_size=1, max_size=8),
    st.lists(st.sets(st.sampled_from("WXYZ")), max_size=20),
)
def test_nothing_is_lost_however_cards_come_and_go(costs_s, comings):
    play(dict(enumerate(costs_s)), 6, lambda step: comings[step] if step < len(comings) else "WX")


def test_the_simulation_adds_up():
    costs = Costs(build_s=2, start_s=1, round_s=0.5, audit_s=0.25)

    def commit_s(cases):
        return 2 + 9 * 1 + cases * (8 * 0.5 + 0.25)

    sizes = {"commits": 10, "cases": 16, "together": 2, "rounds": 8}
    assert simulate(costs, 1, **sizes) == 10 * commit_s(16)
    assert simulate(costs, 4, **sizes) == 10 * commit_s(4)
    assert simulate(costs, 64, **sizes) == 10 * commit_s(2)
