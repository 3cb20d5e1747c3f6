"""A benchmark, its cases, and how each is to be timed and judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from crucible_timer.model.amounts import require_amounts

L2_MODES = ("flush", "warm")
# In place of a clock, for a benchmark whose reading is what it returns, as a `track_*` one's is.
VALUE = "value"


@dataclass(frozen=True)
class Method:
    """How to time it. None leaves the choice to the clock."""

    clock: str = "auto"
    l2: str = "flush"
    samples: int = 30
    quick: bool = False
    warmup_s: float | None = None
    sample_time_s: float | None = None  # host clock: the least that one sample lasts
    loops: int | None = None  # host clock: calls in one sample
    warmups: int = 10  # calls, as far as a time budget allows; `warmup_s` replaces both
    fewest_samples: int = 3  # taken even when the time budget is spent


@dataclass(frozen=True, slots=True)
class Thresholds:
    min_effect: float = 0.02  # a smaller change is never called slower or faster
    margin: float = 0.05  # "same" rules out a change of this size


@dataclass(frozen=True, slots=True)
class Budget:
    """How many rounds a case gets, and what counts as a change in them."""

    rounds: int = 8  # a paired check looks after these, and then after each half as many
    max_rounds: int = 24  # the fresh rounds that confirm a change may come on top
    thresholds: Thresholds = field(default_factory=Thresholds)


@dataclass(frozen=True)
class Case:
    """One benchmark with one set of parameters, and every option that applies to it."""

    suite: str  # the name of its module in `suites`
    benchmark: str
    params: tuple[str, ...]  # reprs
    version: str
    method: Method
    budget: Budget = field(default_factory=Budget)
    timeout_s: float = 60.0
    baseline: str | None = None  # the name of the case that this one is held against
    copies: int = 1
    isolate: bool = False
    has_check: bool = False
    compare_answer: bool = True
    setup_cache_key: str | None = None
    setup_cache_timeout_s: float | None = None
    cpu_affinity: tuple[int, ...] | None = None
    unit: str = "seconds"
    higher_is_better: bool = False
    source: str = ""  # which of the suite's scripts makes it
    param_names: tuple[str, ...] = field(default=(), compare=False)
    namesake: str = ""  # the name that it shares with calls that only their order tells apart
    # Set on a script's own case where that stands for all the calls that match these patterns.
    calls_matching: tuple[str, ...] | None = None
    tolerance: float | None = None  # for its answer, in place of the dtype's
    # "bytes_moved" or "flops", as its script's own conversion of a time into a rate implies.
    work: Mapping[str, float] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    def titled(self, title: str) -> "CaseName":
        return CaseName(title, self.benchmark, self.params)


class CaseName(NamedTuple):
    """The name of a stored case, with the parts that it is made of."""

    name: str
    benchmark: str
    params: tuple[str, ...]


@dataclass(frozen=True)
class Benchmark:
    """What a benchmark says about itself in benchmarks.json."""

    name: str
    unit: str
    version: str | None = None
    pretty_name: str | None = None
    param_names: tuple[str, ...] = ()
    params: tuple[tuple[str, ...], ...] = ()  # reprs, one tuple for each axis
    clock: str | None = None
    baseline: Mapping[str, str] = field(default_factory=dict)  # an axis and a value's repr
    min_effect: float | None = None
    margin: float | None = None
    higher_is_better: bool | None = None
    type: str = "time"  # asv's, such as "track" or "peakmemory"

    def __post_init__(self) -> None:
        require_amounts(self.min_effect, self.margin)

    @property
    def returns_its_value(self) -> bool:
        return self.type != "time" and self.clock is None

    def baseline_of(self, params: Sequence[str]) -> str | None:
        """The name of the case that this one is held against, unless it is that case itself."""
        if len(params) != len(self.param_names):
            return None
        theirs = list(map(self.baseline.get, self.param_names, params))
        return None if theirs == list(params) else case_name(self.name, theirs)


def case_name(benchmark: str, params: Sequence[str]) -> str:
    """The name as asv writes it, from the reprs of the parameters."""
    return f"{benchmark}({', '.join(params)})" if params else benchmark


def cost_name(name: str, cost: str) -> str:
    """What tables and charts call one cost of a case or a benchmark."""
    return f"{name} [{cost}]"
