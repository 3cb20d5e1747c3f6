"""Steps of the history that were measured paired, by `confirm` or by the run that made them."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from crucible_timer.files import read_json, write_atomically
from crucible_timer.model.amounts import require_amounts
from crucible_timer.model.codec import encode
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.store.documents import parse_document

FORMAT = 1
FILE_NAME = "confirmations.json.gz"

StepKey = tuple[str, str, str | None, str, str]  # environment, case, its version, before and after


@dataclass(frozen=True)
class Confirmation:
    env: str
    case: str
    version: str | None  # of the benchmark
    before: str
    after: str
    verdict: str
    reason: str
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None
    card: str | None = None

    def __post_init__(self) -> None:
        require_amounts(self.ratio, *(self.ratio_ci or ()))

    @property
    def decision(self) -> Judgement | None:
        """None unless it says slower, faster or the same."""
        if self.verdict not in (Verdict.SLOWER, Verdict.FASTER, Verdict.SAME):
            return None
        verdict = Verdict(self.verdict)
        usual = Reason.INTERVALS_SEPARATE if verdict.is_change else Reason.WITHIN_MARGIN
        reason = next((known for known in Reason if known == self.reason), usual)
        return Judgement(verdict, reason, self.ratio, self.ratio_ci)


@dataclass(frozen=True)
class _File:
    format: int
    confirmations: list[Confirmation]


def read_confirmations(machine_dir: Path) -> list[Confirmation]:
    """Read a machine's confirmations, the oldest first. There may be none."""
    path = machine_dir / FILE_NAME
    if not path.exists():
        return []
    cure = "delete it and run `crucible-timer confirm` again"
    return parse_document(read_json(path), path, _File, FORMAT, cure).confirmations


def confirmations_in_force(machine_dir: Path) -> dict[StepKey, Confirmation]:
    """One for each step. The latest wins, but not one that decided nothing over one that did."""
    entries = sorted(read_confirmations(machine_dir), key=lambda one: one.decision is not None)
    return {(one.env, one.case, one.version, one.before, one.after): one for one in entries}


def append_confirmations(machine_dir: Path, confirmations: Sequence[Confirmation]) -> None:
    if not confirmations:
        return
    machine_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(machine_dir / f".{FILE_NAME}.lock"):
        text = encode(_File(FORMAT, [*read_confirmations(machine_dir), *confirmations]))
        write_atomically(machine_dir / FILE_NAME, gzip.compress(text.encode(), mtime=0))
