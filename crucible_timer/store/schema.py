"""The JSON Schema of the --json file, made from the types."""

from typing import Any, Literal

import msgspec

from crucible_timer.model.ranking import Candidate
from crucible_timer.model.verdicts import Exit, Finding, Verdicts


class _Conclusion(msgspec.Struct):
    """What `verdicts_as_json` adds to the fields of `Verdicts`."""

    exit: Exit
    summary: str
    format: Literal[1]
    findings: tuple[Finding, ...]
    winner: str | None = None  # these two only from `rank`
    candidates: tuple[Candidate, ...] = ()


def verdicts_schema() -> dict[str, Any]:
    _, types = msgspec.json.schema_components([_Conclusion, Verdicts])
    added, own = types.pop("_Conclusion"), types.pop("Verdicts")
    for described in types.values():  # a docstring is for the source's readers
        described.pop("description", None)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The --json file of crucible-timer",
        "type": "object",
        "properties": added["properties"] | own["properties"],
        "required": added["required"] + own["required"],
        "$defs": types,
    }
