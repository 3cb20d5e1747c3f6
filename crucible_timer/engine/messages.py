"""What the host, the server and a worker tell each other. They travel pickled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from crucible_timer.model.answer import Answer
from crucible_timer.model.case import Case
from crucible_timer.model.record import MachineCode, Profile
from crucible_timer.model.result import CostKind, Status
from crucible_timer.model.round import Audit, Round
from crucible_timer.model.side import Context, Site

# Marks a PYTHONHASHSEED that the user did not set, and that benchmarks therefore do not see.
OUR_HASH_SEED = "CRUCIBLE_HASH_SEED"

# Passes a message to the host. Unless it is a Notice, the worker then waits to be let go on.
Send = Callable[[object], None]
Job = Callable[[Send], None]


@dataclass(frozen=True)
class Task:
    """A case, with what earlier workers found out about it."""

    case: Case
    audit: Audit | None = None
    cache_dir: Path | None = None
    tunes: bool = False  # it times kernels while it is set up, to choose among them
    sets_up_alone: bool = False  # with the card to itself


# From the host to the server, which answers each.


@dataclass(frozen=True)
class Preload:
    """A server's first request, made once."""

    modules: tuple[str, ...]
    then: bytes | None = None  # a pickled function that imports a suite's own modules


@dataclass(frozen=True)
class Fork:
    """The worker's socket and its output file follow. The answer is its number."""

    site: Site | None  # None to see what the server sees
    # Unpickled only in the worker, so that the server imports nothing for it. Without a job,
    # the new process is another server.
    job: bytes | None


@dataclass(frozen=True)
class HasExited:
    worker: int


@dataclass(frozen=True)
class End:
    """The answer is the worker's exit status, negative for a signal."""

    worker: int


@dataclass(frozen=True)
class Preloaded:
    """The answer to Preload."""

    top_level_modules: frozenset[str] = frozenset()
    is_fit: bool = False  # to fork workers from
    spoiler: str | None = None  # the library whose import made it unfit, if that is known
    needs_side: bool = False  # that library looks up a cache of which each build has its own


# From a worker to the host.


class Notice:
    """A message that the worker does not wait at."""


class WantsCard:
    """The worker waits until every other one is idle. It has the card until its outcome."""


@dataclass(frozen=True)
class Began(Notice):
    """The host gives the worker `timeout_s` from now."""

    name: str
    timeout_s: float


class Footprint(NamedTuple):
    """The memory that a worker needs for a case, and what the card has free without it."""

    host_bytes: int
    card_bytes: int = 0
    free_card_bytes: int = 0  # 0 where there is no card, or only one process may use it


@dataclass(frozen=True)
class Surveyed:
    audit: Audit
    costs: Mapping[CostKind, float] = field(default_factory=dict)  # the exact ones
    profile: Profile | None = None
    machine_code: Mapping[str, MachineCode] = field(default_factory=dict)  # by its hash
    answer: Answer | None = None
    tunes: bool = False
    footprint: Footprint | None = None
    context: Context | None = None  # where it runs on another card than the first


@dataclass(frozen=True)
class Answered:
    answer: Answer | None


@dataclass(frozen=True)
class Timed:
    round: Round
    bytes_moved: float | None
    flops: float | None
    costs: Mapping[CostKind, float] = field(default_factory=dict)  # the sampled ones


@dataclass(frozen=True)
class Stopped:
    """The case failed or was skipped, and gets no further round."""

    status: Status
    why: str
    timed_out: bool = False
    is_certain: bool = False  # so that no second try could clear the commit
    is_unreached: bool = False  # its script died before any case was called


@dataclass(frozen=True)
class Imported(Notice):
    """Library modules that the worker had to import itself."""

    modules: tuple[str, ...]
    from_project: int = 0  # how many of the project's modules it has imported besides


Outcome = Surveyed | Answered | Timed | Stopped
