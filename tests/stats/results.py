"""Results with a known level, built as a run builds them."""

import numpy as np

from crucible_timer.model.environment import Context
from crucible_timer.model.result import CaseResult, Metadata, Sampling, Status
from crucible_timer.model.round import Tier
from crucible_timer.stats.interval import estimate

US = 1e-6
FAILED, SKIPPED, INVALID = (CaseResult(s) for s in (Status.FAILED, Status.SKIPPED, Status.INVALID))


def facts(card="A", gpu="H200", driver="580", cpu="X", tier=Tier.B, versions=None, **sampling):
    versions = {"torch": "2.11", "triton": "3.6", "python": "3.12", **(versions or {})}
    context = Context(gpu, card, driver, versions, cpu=cpu)
    return Metadata(context, Sampling(**{"clock": "cuda", **sampling}), tier=tier)


def spread_evenly(level, noise=0.002, count=8):
    return (level * (1 + noise * np.linspace(-1.5, 1.5, count))).tolist()


def of_rounds(rounds, facts=None, version="v1"):
    value, low, high = estimate(rounds)
    return CaseResult(Status.OK, value, (low, high), list(rounds), version, facts)


def result(level_us, noise=0.002, count=8, version="v1", **about):
    return of_rounds(spread_evenly(level_us * US, noise, count), facts(**about), version)


def stock(value, reach=0.002):
    """As asv stores it without the plugin: one process, and no rounds."""
    ci = None if reach is None else (value * (1 - reach), value * (1 + reach))
    return CaseResult(Status.OK, value, ci)


def noisy(levels_us, noise=0.005, seed=0, cards=None):
    scatter = np.random.default_rng(seed).normal(1, noise, (len(levels_us), 8))
    rows = np.array(levels_us)[:, None] * US * scatter
    cards = ["A"] * len(rows) if cards is None else cards
    return [of_rounds(row, facts(card)) for row, card in zip(rows, cards, strict=True)]
