"""Every stored result in one table of arrays, since a long history has too many for objects."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from crucible_timer.model.case import CaseName
from crucible_timer.model.judgement import are_too_few
from crucible_timer.model.result import CaseResult, CostKind, Metadata, Status
from crucible_timer.phrases import format_share
from crucible_timer.stats.history.columns import Columns

Indices = NDArray[np.intp]
Item = TypeVar("Item", bound=Hashable)

EXACT = "exact"  # in place of a clock, for a cost that is counted
FLOOR = "clock's floor"

POINT = np.dtype(
    [
        *((name, np.int32) for name in ("run", "case", "condition", "round_count", "sketch")),
        ("first_round", np.int64),
        *((name, np.float64) for name in ("value", "low", "high")),  # NaN where there is none
    ]
)


class Numbering(dict[Item, int], Generic[Item]):
    """Gives each new item the next number."""

    def __missing__(self, item: Item) -> int:
        number = self[item] = len(self)
        return number


@dataclass(frozen=True)
class RunInfo:
    """A run without its results."""

    path: Path
    commit: str
    date: int
    started_at: float
    machine: str
    env_name: str
    params: Mapping[str, str]
    gpu: str  # empty where the details name none


@dataclass(frozen=True)
class Condition:
    """All that a point has besides its numbers. Many points share one."""

    status: Status
    version: str | None
    labels: tuple[str, ...]
    has_details: bool  # if not, any facts are made from asv's own notes on the machine
    facts: Metadata | None = field(hash=False)
    fingerprint: str  # stands in for the facts, which cannot be hashed

    @property
    def why(self) -> str:
        """Why there is no value. Empty where there is one."""
        if self.facts and self.facts.why:
            return self.facts.why
        return {
            Status.OK: "",
            Status.FAILED: "No reason was stored; `asv run --show-stderr` shows it.",
            Status.SKIPPED: "The benchmark declined to run.",
            Status.INVALID: "A stored number is infinite, no number, or a time of zero or less.",
        }[self.status]

    @property
    def peak_bytes_per_s(self) -> float | None:
        """The GPU's rated memory bandwidth, or None where it does not bound the case."""
        if self.facts is None or self.facts.sampling.cpu_timing or self.facts.sampling.l2 == "warm":
            return None
        return self.facts.context.peak_bytes_per_s

    def share_of_peak(self, seconds: float) -> str:
        """The case's share of the rated bandwidth, such as "41%". Empty where it is not known."""
        peak, moved = self.peak_bytes_per_s, self.facts and self.facts.bytes_moved
        return format_share(moved / seconds / peak) if peak and moved and seconds > 0 else ""

    @property
    def setup(self) -> dict[str, str]:
        """The hardware, versions and method that are known, under the headings a page uses."""
        if self.facts is None:
            return {}
        context, sampling = self.facts.context, self.facts.sampling
        parts = {"GPU": context.gpu, "card": context.card, "driver": context.driver}
        parts |= {"CPU": context.cpu, **context.versions}
        if self.has_details and self.status is Status.OK and sampling.clock != EXACT:
            parts |= {"clock": sampling.clock, "tier": self.facts.tier.value}
            if self.facts.floor_s:
                parts[FLOOR] = f"{self.facts.floor_s * 1e6:.1f} µs, not subtracted"
        return {heading: text for heading, text in parts.items() if text}


@dataclass(frozen=True)
class Points:
    """A table with a row for each result.

    The table's `run`, `case`, `condition` and `sketch` are indices into the lists.
    """

    table: NDArray[Any]
    rounds: NDArray[np.float64]
    runs: Sequence[RunInfo]
    cases: Sequence[CaseName]
    conditions: Sequence[Condition]
    cost_origins: Mapping[str, tuple[CaseName, CostKind]]  # by the name of the cost's series
    sketches: Sequence[str]  # of answers

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        cases, conditions = Numbering[CaseName](), Numbering[Condition]()
        sketches = Numbering[str]()
        runs: list[RunInfo] = []
        table = np.concatenate([part.table for part in parts])
        start = 0
        for part in parts:
            piece = table[start : start + len(part.table)]
            piece["run"] += len(runs)
            for column, numbering, items in (
                ("case", cases, part.cases),
                ("condition", conditions, part.conditions),
                ("sketch", sketches, part.sketches),
            ):
                piece[column] = np.array([numbering[item] for item in items])[piece[column]]  # type: ignore[index]
            runs += part.runs
            start += len(piece)
        table["first_round"] = np.cumsum(table["round_count"]) - table["round_count"]
        rounds = np.concatenate([part.rounds for part in parts])
        origins = {name: one for part in parts for name, one in part.cost_origins.items()}
        return cls(table, rounds, runs, list(cases), list(conditions), origins, list(sketches))

    def with_oldest_conditions_first(self) -> "Points":
        """Number the conditions by age, so that a new commit leaves older pages' numbers alone."""
        dates = np.array([run.date for run in self.runs], float)
        first_seen = np.full(len(self.conditions), np.inf)
        np.minimum.at(first_seen, self.table["condition"], dates[self.table["run"]])
        order = sorted(
            range(len(first_seen)), key=lambda n: (first_seen[n], repr(self.conditions[n]))
        )
        self.table["condition"] = np.argsort(order)[self.table["condition"]]
        return replace(self, conditions=[self.conditions[number] for number in order])

    @property
    def is_large(self) -> bool:
        """Whether there are enough points for more processes to pay."""
        return len(self.table) > 20_000

    @cached_property
    def host_numbers(self) -> Indices:
        """The number of each run's host."""
        numbers = Numbering[str]()
        return np.array([numbers[run.machine] for run in self.runs], np.intp)

    def run(self, row: int) -> RunInfo:
        return self.runs[self.table["run"][row]]

    def condition(self, row: int) -> Condition:
        return self.conditions[self.table["condition"][row]]

    def as_shown(self, rows: Indices) -> NDArray[Any]:
        """These rows, less the intervals that too few rounds have made too narrow to be true."""
        table = self.table[rows]
        has_few = are_too_few(table["round_count"])
        table["low"][has_few] = table["high"][has_few] = np.nan
        return table

    def result(self, row: int) -> CaseResult:
        _, _, number, count, _, first, value, low, high = self.table[row].item()
        condition = self.conditions[number]
        return CaseResult(
            condition.status,
            value if condition.status is Status.OK else None,
            (low, high) if low <= high else None,
            self.rounds[first : first + count].tolist(),
            condition.version,
            condition.facts,
        )

    def columns(self, rows: Indices) -> Columns:
        part = self.table[rows]
        versions, facts = self._versions_and_facts[:, part["condition"]].tolist()
        counts = part["round_count"].astype(np.intp)
        return Columns(part["value"], part["low"], part["high"], counts, versions, facts)

    def rounds_of(self, rows: Indices) -> NDArray[np.float64]:
        """The rounds of these rows, one after another."""
        counts, firsts = self.table["round_count"][rows], self.table["first_round"][rows]
        starts = np.cumsum(counts) - counts
        return self.rounds[np.repeat(firsts - starts, counts) + np.arange(counts.sum())]

    @cached_property
    def _versions_and_facts(self) -> NDArray[np.object_]:
        """Each condition's version and facts.

        Facts that differ only in what a page shows become one object, which is quicker to compare.
        """
        alike: dict[object, Metadata] = {}

        def shared(facts: Metadata) -> Metadata:
            work = facts.script, facts.inputs
            key = (repr(facts.context), facts.sampling, facts.tier, facts.tick_s, work)
            return alike.setdefault(key, facts)

        pairs = [(one.version, one.facts and shared(one.facts)) for one in self.conditions]
        return np.array(pairs, dtype=object).T
