"""benchmarks.json: what the newest version of each benchmark says about itself."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crucible_timer.config import Settings
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES, read_json
from crucible_timer.model.case import Benchmark
from crucible_timer.model.codec import decode
from crucible_timer.store.documents import naming_damage

CATALOG_NAME = "benchmarks.json"

_RATE_UNIT = re.compile(
    r"((/|(\b|_)per[\s_]+)\s*([nuµμm]?s|(nano|micro|milli)?sec(ond)?s?|min(ute)?|h(r|our)?|day)"
    r"|flops|\b([kmgt]?(bps|hz)|hertz|[fqrt]ps|[kmgti]ops|rpm)|\bs(\^?-1|⁻¹))\s*$",
    re.IGNORECASE,
)
_UNIT_OF_PREFIX = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}


Catalog = Mapping[str, Benchmark]


def read_catalog(results_dir: Path) -> dict[str, Benchmark]:
    """Read the benchmarks by name. The result is empty if there is no benchmarks.json."""
    path = results_dir / CATALOG_NAME
    if not path.exists():
        return {}
    with naming_damage(path, "`asv run` writes it anew"):
        document = decode(read_json(path), dict[str, Any])
        if len(document) > MAX_CASES:
            raise CrucibleError(f"{path}: more than the limit of {MAX_CASES:,} benchmarks")
        document.pop("version", None)
        entries = decode(document, dict[str, dict[str, Any]])
        return {name: parse_benchmark(name, entry) for name, entry in entries.items()}


def parse_benchmark(name: str, entry: Mapping[str, Any]) -> Benchmark:
    stated = {key: value for key, value in entry.items() if value is not None}
    # asv stores whatever a benchmark sets, and a number is a fair version.
    stated |= {
        key: str(stated[key]) for key in stated.keys() & {"version", "unit", "pretty_name", "type"}
    }
    return decode({"unit": unlisted_benchmark(name).unit, **stated, "name": name}, Benchmark)


def unlisted_benchmark(name: str) -> Benchmark:
    """All that the name tells of a benchmark which has left the suite."""
    function = name.rpartition(".")[2]
    unit = _UNIT_OF_PREFIX.get(function.partition("_")[0], "unit")
    return Benchmark(name, unit, type="time" if unit == "seconds" else "track")


def higher_is_better(benchmark: Benchmark, case_name: str, settings: Settings) -> bool:
    if benchmark.higher_is_better is not None:
        return benchmark.higher_is_better
    if any(re.search(pattern, case_name) for pattern in settings.higher_is_better):
        return True
    return bool(_RATE_UNIT.search(benchmark.unit))
