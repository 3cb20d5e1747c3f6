"""What the client asks of the agent on a Dask worker, and what comes back. They travel pickled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crucible_timer.model.case import Case
from crucible_timer.model.environment import Context, EnvironmentSpec
from crucible_timer.model.result import Measured
from crucible_timer.store.confirmations import Confirmation
from crucible_timer.workflows.confirm import ClaimedStep, CommitPair


@dataclass(frozen=True)
class Describe:
    machine_name: str | None
    is_local: bool


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's hardware and environments, as the answer to Describe."""

    context: Context
    hardware: str  # the machine name that the hardware alone gives
    machine: Mapping[str, str]  # machine.json
    environments: tuple[EnvironmentSpec, ...]


@dataclass(frozen=True)
class Discover:
    """Asks for a list of the entries of benchmarks.json."""

    commits: tuple[str, ...]


@dataclass(frozen=True)
class Measure:
    """Asks to measure a run of commits, the newest first."""

    commits: tuple[str, ...]
    env_name: str
    cases: tuple[Case, ...]


@dataclass(frozen=True)
class Done:
    """The answer to Measure."""

    measured: Mapping[str, Mapping[str, Measured]]  # by commit, and then by case
    proofs: Sequence[Confirmation]
    duration_s: float  # the builds included, the wait for the GPU left out


@dataclass(frozen=True)
class Prove:
    """Asks to measure a pair of commits side by side. It is answered by an Attempt."""

    pair: CommitPair
    claims: Sequence[ClaimedStep]
    cases: Sequence[Case]


@dataclass(frozen=True)
class Failure:
    """The request could not be met, though the worker lives."""

    why: str


@dataclass(frozen=True)
class Lost:
    """The worker is gone."""

    why: str


Request = Describe | Discover | Measure | Prove
