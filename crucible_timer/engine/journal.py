"""Finished rounds that are not yet in a results file, so that an interrupted run can go on."""

import dataclasses
import hashlib
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path

from crucible_timer.engine.workers.messages import Timed
from crucible_timer.files import write_atomically
from crucible_timer.model.case import Budget, Case


class Journal:
    """A file of finished rounds, from which an interrupted run goes on.

    Use it only while holding the GPU's turn. `identity` is all that the rounds depend on.
    """

    def __init__(self, folder: Path, identity: object) -> None:
        self._path = folder / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]

    def recall(self, cases: Iterable[Case]) -> dict[Case, list[Timed]]:
        kept = self._read()
        return {case: kept[_key(case)] for case in cases if _key(case) in kept}

    def keep(self, rounds: Mapping[Case, list[Timed]]) -> None:
        self._write(self._read() | {_key(case): taken for case, taken in rounds.items()})

    def forget(self, cases: Iterable[Case]) -> None:
        stored = set(map(_key, cases))
        self._write({key: taken for key, taken in self._read().items() if key not in stored})

    def _read(self) -> dict[str, list[Timed]]:
        try:
            return dict(pickle.loads(self._path.read_bytes()))
        except Exception:  # absent, or from another release: the rounds are simply taken again
            return {}

    def _write(self, kept: dict[str, list[Timed]]) -> None:
        if kept:
            write_atomically(self._path, pickle.dumps(kept))
        else:
            self._path.unlink(missing_ok=True)


def _key(case: Case) -> str:
    return repr(dataclasses.replace(case, budget=Budget(), timeout_s=0))
