"""Exit 0 is a claim: which runs may make it, and that the others say why they cannot."""

import json
from dataclasses import replace

import numpy as np
import pytest

from crucible_timer.cli.conclusion import conclude
from crucible_timer.comments.body import render
from crucible_timer.model.case import VALUE, CaseName, Thresholds
from crucible_timer.model.environment import Contrast
from crucible_timer.model.result import ABSENT, CaseResult, Cost, Status
from crucible_timer.model.round import Tier
from crucible_timer.model.verdicts import JudgedPair, Verdicts
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.exit_codes import exit_of
from crucible_timer.store.verdicts import read_verdicts
from crucible_timer.timing.probes import peak_memory
from tests.stats.results import FAILED, SKIPPED, facts, of_rounds, result, stock

MISSING = CaseResult(Status.SKIPPED, facts=replace(facts(), why=ABSENT))
NEW_TORCH = {"torch": "2.12"}


def case(base, head, unit="seconds", margin=0.05, higher_is_better=False):
    thresholds = Thresholds(margin=margin)
    judgement = judge_results(base, head, thresholds, higher_is_better=higher_is_better)
    return case_verdict(
        *(CaseName("op", "op", ()), JudgedPair(base, head, judgement), unit),
        thresholds=thresholds,
        higher_is_better=higher_is_better,
    )


def taking(gib, measured):
    return replace(measured, costs=[Cost(peak_memory.KIND, (gib * 2**30,))])


def run(*cases, **about):
    return Verdicts("a" * 40, "b" * 40, cases, **about)


SAME, SLOWER = case(result(10), result(10)), case(result(10), result(12))
NEW, GONE = case(MISSING, result(70)), case(result(10), MISSING)
NO_BASE, NO_GPU = case(FAILED, result(10)), case(SKIPPED, SKIPPED)
ADDED = replace(NO_BASE, is_added=True)
TRACKED = case(result(10, clock=VALUE), result(10, clock=VALUE), "widgets")

UNJUDGED = {
    "a base that cannot run": (run(NO_BASE), "Nothing was compared: no result at the base"),
    "one that cannot run a new benchmark": (run(ADDED), "Nothing was compared: no result"),
    "one that skips all": (run(case(SKIPPED, result(10))), "Nothing was compared: 1 incomparable"),
    "one that cannot run a case": (run(SAME, NO_BASE), "no result at the base for 1 case"),
    "one that was not measured": (run(SAME, case(None, result(10))), "no result at the base"),
    "another size": (run(SAME, GONE, NEW), "no comparison at the head for 1 case of the base"),
    "a head that was not measured": (run(SAME, case(result(10), None)), "no comparison at the"),
    "a skip with no reason": (run(SAME, case(result(10), SKIPPED)), "no comparison at the head"),
    "an edited benchmark": (run(SAME, case(result(1), result(7, version="2"))), "no comparison"),
    "another library": (run(case(result(10), result(11, versions=NEW_TORCH))), "likely slowdown"),
    "another GPU": (run(case(result(10), result(10.7, card="B"))), "likely slowdown"),
    "unsteady clocks": (run(case(result(10), result(13, tier=Tier.C))), "likely slowdown"),
    "a lower rate": (
        run(case(result(11), result(10, versions=NEW_TORCH), "GB/s", higher_is_better=True)),
        "likely slowdown",
    ),
    "a gain that takes more memory, with another library": (
        run(case(taking(1, result(11)), taking(2, result(10, versions=NEW_TORCH)))),
        "likely slowdown",
    ),
    "a quick run": (run(case(*[result(10, quick=True)] * 2)), "too few usable readings"),
    "two rounds": (run(case(result(10), result(70, count=2))), "too few usable readings"),
    "no GPU": (run(TRACKED, NO_GPU), "Cannot tell: nothing was timed"),
    "no clock": (run(TRACKED, left_out=2), "nothing was timed. 1 unchanged, 2 left out"),
}
PASSING = {
    "an added case": run(SAME, NEW),
    "only new cases": run(NEW),
    "an added benchmark that the base cannot run": run(SAME, ADDED),
    "a case that the base declined": run(SAME, case(SKIPPED, result(10))),
    "a skip beside a timed case": run(SAME, NO_GPU, left_out=1),
    "only values": run(TRACKED),
    "a wide interval": run(case(result(10, noise=0.2), result(11, noise=0.2))),
    "two stock runs": run(case(stock(10), stock(10.7))),
    "unsteady clocks": run(case(result(10), result(10.1, tier=Tier.C))),
    "less than the margin": run(case(result(10), result(10.3, versions=NEW_TORCH))),
    "less than its own margin": run(case(result(10), result(11, versions=NEW_TORCH), margin=0.2)),
    "a gain": run(case(result(11), result(10, versions=NEW_TORCH))),
    "a higher rate": run(
        case(result(10), result(11, versions=NEW_TORCH), "GB/s", higher_is_better=True)
    ),
}


@pytest.mark.parametrize(("verdicts", "why"), UNJUDGED.values(), ids=UNJUDGED)
def test_what_cannot_tell_exits_3_and_every_headline_says_why(verdicts, why, tmp_path, capsys):
    path = tmp_path / "verdicts.json"
    assert conclude(verdicts, path, ["all"], False, tmp_path) == 3
    document = json.loads(path.read_text())
    assert list(document)[:3] == ["format", "exit", "summary"]
    assert document["exit"] == 3 and why in document["summary"]
    assert capsys.readouterr().out.splitlines()[0] == document["summary"]
    assert render(read_verdicts(path)).splitlines()[0] == f"### {document['summary']}"

    assert exit_of(verdicts, ["unjudged"]) == 3
    assert conclude(verdicts, None, ["time"], False, tmp_path) == 0
    assert "This passes, as it fails only on time" in capsys.readouterr().out


@pytest.mark.parametrize("verdicts", PASSING.values(), ids=PASSING)
def test_noise_and_new_cases_pass(verdicts):
    assert exit_of(verdicts, ["all"]) == 0


def test_2_outranks_1_and_1_outranks_3():
    cases = SAME, GONE, SLOWER, case(result(10), FAILED)
    assert [exit_of(run(*cases[:count]), ["all"]) for count in range(5)] == [3, 0, 3, 1, 2]
    assert exit_of(run(NO_GPU), ["time"]) == 3
    assert exit_of(run(NO_BASE, environments=Contrast(one_commit=True)), ["time"]) == 2


@pytest.mark.parametrize("tier", [Tier.B, Tier.C])
def test_identical_code_on_a_noisy_machine_seldom_looks_worse(tier):
    draws = np.random.default_rng(0).lognormal(-11, 0.08, (300, 2, 24))
    cases = [case(*(of_rounds(rounds, facts(tier=tier)) for rounds in both)) for both in draws]
    assert sum(one.verdict == "inconclusive" for one in cases) > 250
    assert sum(one.looks_worse for one in cases) <= 3
