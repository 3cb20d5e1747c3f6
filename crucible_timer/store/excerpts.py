"""The samples and profiles of single cases, read without parsing those of all the others."""

from pathlib import Path
from typing import Any

import msgspec

from crucible_timer.files import read_text
from crucible_timer.model.record import Profile
from crucible_timer.model.result import RawSamples
from crucible_timer.store.details import CURE, details_path, load_profile
from crucible_timer.store.documents import naming_damage


class _Bulk(msgspec.Struct):
    samples: dict[str, msgspec.Raw] = {}
    profiles: dict[str, msgspec.Raw] = {}


class Excerpts:
    """Reads single cases from the details file beside one results file, which must exist."""

    def __init__(self, results_file: Path) -> None:
        self._path = details_path(results_file)
        self._bulk: _Bulk = self._decode(read_text(self._path) or "{}", _Bulk)

    def samples(self, case: str) -> RawSamples:
        return self._decode(self._bulk.samples.get(case), list[list[float]]) or ()

    def profile(self, case: str) -> Profile | None:
        entry = self._decode(self._bulk.profiles.get(case), dict[str, Any])
        with naming_damage(self._path, CURE):
            return entry and load_profile(self._path.parent, entry)

    def _decode(self, text: str | msgspec.Raw | None, shape: type) -> Any:
        with naming_damage(self._path, CURE):
            return text and msgspec.json.decode(text, type=shape)
