"""What the host, a server and a worker tell each other. They travel pickled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import NamedTuple

from crucible_timer.model.answer import Answer
from crucible_timer.model.case import Case
from crucible_timer.model.environment import Context, Site
from crucible_timer.model.record import MachineCode, Profile
from crucible_timer.model.result import CostKind, Status
from crucible_timer.model.round import Audit, Round
from crucible_timer.suites.suite import Wanted

# Marks a PYTHONHASHSEED that the user did not set, and that benchmarks therefore do not see.
OUR_HASH_SEED = "CRUCIBLE_HASH_SEED"

# What a forked process does, given its connection to the host.
Job = Callable[[Connection], None]


# From the host to a server, which answers each.


@dataclass(frozen=True)
class Preload:
    modules: tuple[str, ...]


@dataclass(frozen=True)
class Fork:
    """Asks a server for a new process.

    The new process's socket and its output file follow. The answer is its number.
    """

    site: Site | None = None
    job: bytes | None = None  # unpickled only after the fork; None to go on with the server's own
    is_server: bool = False


@dataclass(frozen=True)
class HasExited:
    child: int


@dataclass(frozen=True)
class End:
    """Asks a server to end a child.

    The answer is the child's exit status, negative for a signal.
    """

    child: int


@dataclass(frozen=True)
class Loaded:
    """Says that a server has imported what it was to, and can fork."""

    top_level_modules: frozenset[str] = frozenset()
    has_more: bool = False  # an import is about to start CUDA, so each worker does the rest


# From the host to a worker. At a case it also sends orders, which are methods of `Visit`.


@dataclass(frozen=True)
class Assignment:
    wanted: Wanted
    surveys: bool  # it records, audits and answers, and so takes no samples
    company: int  # how many workers are alive, itself included


class GoOn(NamedTuple):
    seconds: float | None  # what the script is told that the call took


# From a worker to the host. It waits for an answer to WantsGpu, Reached, Reply and a skip.


class WantsGpu:
    """Says that a worker is about to time something. It goes on once every other one is idle."""


class Began(NamedTuple):
    part: str | None  # a test or a point of a perf_report, or None once that is over


class Found(NamedTuple):
    case: Case


class Imported(NamedTuple):
    modules: tuple[str, ...]


class Reached(NamedTuple):
    case: Case
    lacked_memory: bool  # on the GPU; a script may pass over what does not fit


class Reply(NamedTuple):
    value: object


@dataclass(frozen=True)
class Stopped:
    """The case failed or was skipped, and gets no further round."""

    status: Status
    why: str
    timed_out: bool = False
    is_certain: bool = False  # so that no second try could clear the commit


# The replies to orders.


class SetUp(NamedTuple):
    overwritten: frozenset[str]  # the places of the arrays that a call changes
    tunes: bool  # it times kernels while it is set up, to choose among them
    may_tune: bool  # also where nothing could show that it does not


class Footprint(NamedTuple):
    """The memory that a worker has needed up to a case, and what the GPU has."""

    host_bytes: int
    gpu_bytes: int = 0
    gpu_has_bytes: int = 0  # 0 where that is not known, or only one process may use the GPU


@dataclass(frozen=True)
class Surveyed:
    audit: Audit
    costs: Mapping[CostKind, float] = field(default_factory=dict)  # the exact ones
    profile: Profile | None = None
    footprint: Footprint | None = None
    context: Context | None = None  # where it runs on another GPU than the first
    bytes_moved: int | None = None  # by its arrays


class Answered(NamedTuple):
    answer: Answer
    machine_code: Mapping[str, MachineCode]  # of the call's kernels, by its hash
    timed_function: str  # its qualified name


@dataclass(frozen=True)
class Timed:
    round: Round
    bytes_moved: float | None
    flops: float | None
    costs: Mapping[CostKind, float] = field(default_factory=dict)  # the sampled ones
