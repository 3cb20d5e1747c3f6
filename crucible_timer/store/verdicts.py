"""The --json file of `check` and `compare`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES, read_json
from crucible_timer.model.amounts import LARGEST
from crucible_timer.model.codec import encode, to_document
from crucible_timer.model.ranking import Ranking
from crucible_timer.model.verdicts import Exit, Finding, Verdicts, worst_first
from crucible_timer.store.documents import naming_damage, parse_document

FORMAT = 1
MAX_VERDICT_BYTES = 32 * 2**20
_CURE = "pass a file written by `crucible-timer check --json` or `compare --json`"


def verdicts_as_json(
    verdicts: Verdicts,
    findings: Sequence[Finding],
    status: Exit,
    summary: str,
    ranking: Ranking | None = None,
) -> str:
    """Write the --json document, with what a program needs most at the top."""
    document = to_document(verdicts)
    del document["cases"]
    document = {
        "format": FORMAT,
        "exit": int(status),
        "summary": summary,
        **({"winner": ranking.winner and ranking.winner.name} if ranking else {}),
        **document,
        "findings": findings,
        "cases": worst_first(verdicts.cases),
        **({"candidates": ranking.candidates} if ranking else {}),
    }
    return f"{encode(document, indent=1)}\n"


def read_verdicts(path: Path, redact: Callable[[str], str] = str) -> Verdicts:
    """Read a --json file.

    A fork's code may have written the file. Each of its strings goes through `redact`.
    """
    with naming_damage(path, _CURE):
        document = _usable(read_json(path, MAX_VERDICT_BYTES), redact)
    cases = document.get("cases") if isinstance(document, dict) else None
    if isinstance(cases, list) and len(cases) > MAX_CASES:
        raise CrucibleError(f"{path}: has more than {MAX_CASES:,} cases; select fewer with -b")
    return parse_document(document, path, Verdicts, FORMAT, _CURE)


def _usable(node: Any, redact: Callable[[str], str]) -> Any:
    """Drop nulls, and numbers such as NaN or Infinity, so that the rest can still be shown."""
    match node:
        case dict():
            entries = ((redact(key), _usable(value, redact)) for key, value in node.items())
            return {key: value for key, value in entries if value is not None}
        case list():
            items = [_usable(item, redact) for item in node]
            return None if len(items) == 2 and None in items else items
        case str():
            return redact(node)
        case int() | float() if not abs(node) < LARGEST:
            return None
    return node
