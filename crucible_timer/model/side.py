"""Where code runs: the hardware and libraries, the interpreter, and its view of one commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from crucible_timer.model.amounts import require_amounts


@dataclass(frozen=True)
class Context:
    """The hardware and software that a result came from."""

    gpu: str | None = None  # the model's name
    card: str | None = None  # its UUID, or its MIG slice's
    driver: str | None = None
    # python, torch, triton and cuda; in a result from a GPU clock, also what "SM clock" was set to
    versions: Mapping[str, str] = field(default_factory=dict)
    peak_bytes_per_s: float | None = None
    cpu: str | None = None

    def __post_init__(self) -> None:
        require_amounts(self.peak_bytes_per_s)


@dataclass(frozen=True)
class EnvironmentSpec:
    """An environment as a results file describes it."""

    name: str
    python: str  # the version
    requirements: Mapping[str, str] = field(default_factory=dict)
    env_vars: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Interpreter:
    """How to start an environment's Python. Workers share a server while this stays equal."""

    python: str
    environ: Mapping[str, str]
    commit: str | None = None  # set where installing a commit may replace the libraries


@dataclass(frozen=True)
class Site:
    """What a forked worker does to see one commit of the project."""

    environ: Mapping[str, str] = field(default_factory=dict)
    guard: str | None = None  # a loaded module, whose activate() reads `environ`
    provides: frozenset[str] = frozenset()  # top-level modules that must come from the commit
    last_paths: tuple[str, ...] = ()  # searched after everything that is installed
