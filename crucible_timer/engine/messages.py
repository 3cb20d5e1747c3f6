"""What the host, the server and a worker tell each other. They travel pickled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.model.case import Case
from crucible_timer.model.result import CostKind, Status
from crucible_timer.model.round import Audit, Round
from crucible_timer.model.side import Site

# Passes a message to the host, and returns once the host lets the worker go on.
Send = Callable[[object], None]
Job = Callable[[Send], None]


@dataclass(frozen=True)
class Task:
    """A case, with what earlier workers found out about it."""

    case: Case
    audit: Audit | None = None
    cache_dir: Path | None = None


# From the host to the server, which answers each.


@dataclass(frozen=True)
class Preload:
    modules: tuple[str, ...]


@dataclass(frozen=True)
class Fork:
    """The worker's socket and its output file follow. The answer is its number."""

    site: Site
    job: bytes  # unpickled only in the worker, so that the server imports nothing for it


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

    top_level_modules: frozenset[str]
    safe_to_fork: bool


# From a worker to the host.


@dataclass(frozen=True)
class Began:
    """The host gives the worker `timeout_s` from now."""

    name: str
    timeout_s: float


@dataclass(frozen=True)
class Surveyed:
    audit: Audit
    costs: Mapping[CostKind, float] = field(default_factory=dict)  # the exact ones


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
    out_of_memory: bool = False


@dataclass(frozen=True)
class Imported:
    """Library modules that the worker had to import itself."""

    modules: tuple[str, ...]
