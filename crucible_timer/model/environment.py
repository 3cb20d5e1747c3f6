"""Where code runs: the hardware and libraries, the interpreter, and its view of one commit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
class Variation:
    """How one side's environment is to differ from the project's. It is false if in nothing."""

    requirements: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    python: str | None = None
    folder: Path = field(default_factory=Path.cwd)  # where the user's relative paths start

    def __bool__(self) -> bool:
        return bool(self.requirements or self.variables or self.python)

    def flags(self, side: str) -> list[str]:
        """The words that ask `check` for it, at the "base" or the "head"."""
        given = [("python", self.python)] if self.python else []
        given += [("with", text) for text in self.requirements]
        given += [("env", f"{name}={value}") for name, value in self.variables]
        return [word for kind, one in given for word in (f"--{side}-{kind}", without_password(one))]


@dataclass(frozen=True)
class Contrast:
    """What differs between the environments of two sides."""

    differences: tuple[str, ...] = ()  # such as "triton 3.5.1 → 3.6.0"
    flags: tuple[str, ...] = ()  # that asked for it
    one_commit: bool = False  # both sides have the head's files


def without_password(text: str) -> str:
    """The text with the passwords of its URLs taken out."""
    return re.sub(r"(?<=://)(?!git@)[^/\s]+@", "", text)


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
