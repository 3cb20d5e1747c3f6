"""Rounds to replay: recorded on a GPU, or drawn from awkward distributions."""

import json
import lzma
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import Context
from crucible_timer.model.record import Profile, Record
from crucible_timer.model.result import CaseResult, Metadata, Sampling, Status
from crucible_timer.stats.interval import Floats, estimate
from crucible_timer.stats.tails import summarize_rounds

RECORDINGS = sorted((Path(__file__).parent / "recordings").glob("*.json.xz"))
EVENT_TICK_S = 32e-9

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


@dataclass(frozen=True)
class Recording:
    """Identical code on one GPU: for each case, one number a round in the order taken."""

    name: str
    cases: dict[str, Floats]
    facts: Metadata

    def result(self, rounds: Sequence[float] | Floats, record: Record | None = None) -> CaseResult:
        """What a run stores for these rounds."""
        listed = [float(reading) for reading in rounds]
        value, low, high = estimate(listed, self.facts.tick_s)
        profile = Profile(record, (0.0,)) if record else None
        return CaseResult(Status.OK, value, (low, high), listed, facts=self.facts, profile=profile)


def load(path: Path, tick_s: float = EVENT_TICK_S) -> Recording:
    """`{"gpu": name, "unit": "us", "cases": {name: [[sample, ...], ...]}}`, plain or in xz."""
    try:
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
            document = json.load(file)
        scale = _SECONDS[document["unit"]]
        cases = {
            name: np.array(summarize_rounds(rounds)[0]) * scale
            for name, rounds in document["cases"].items()
        }
        facts = _facts(document["gpu"], str(path), tick_s)
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise CrucibleError(f"{path}: cannot be read: {error}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CrucibleError(
            f'{path}: a recording needs "gpu", "unit" and "cases" of rounds of samples ({error!r})'
        ) from error
    if not cases or min(map(len, cases.values())) < 12:
        raise CrucibleError(f"{path}: a replay needs at least 12 rounds of every case")
    return Recording(path.name.split(".")[0], cases, facts)


def synthetic(seed: int = 0, count: int = 2_000) -> list[Recording]:
    """Shapes that the recordings may lack, each at a low and a high level of noise."""
    generator = np.random.default_rng(seed)
    normal = generator.normal(size=count)
    shapes = {
        "normal": normal,
        "bimodal": np.where(generator.random(count) < 0.35, 2.0, 0.0) + 0.3 * normal,
        "heavy-tailed": generator.standard_t(3, count) / np.sqrt(3),
        "outliers": normal + np.where(generator.random(count) < 0.03, 30.0, 0.0),
        "drifting": 0.7 * normal + np.sin(np.arange(count) * 2 * np.pi / 200),
    }
    levels = {"quiet": 0.005, "noisy": 0.015}
    cases = {
        shape: {level: 20e-6 * np.exp(size * noise) for level, size in levels.items()}
        for shape, noise in shapes.items()
    }
    # One tick is 2.1% of this reading, and many rounds read exactly alike.
    cases["tick-quantised"] = {
        level: np.round(47.4 * np.exp(size * normal)) * EVENT_TICK_S
        for level, size in levels.items()
    }
    return [Recording(shape, cases[shape], _facts(shape, shape, EVENT_TICK_S)) for shape in cases]


def _facts(gpu: str, card: str, tick_s: float) -> Metadata:
    return Metadata(Context(gpu=gpu, card=card), Sampling("cuda"), tick_s=tick_s)
