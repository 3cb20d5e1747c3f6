"""The details file beside asv's results file: the facts and raw samples that asv cannot hold."""

import gzip
import marshal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json, read_text, write_atomically
from crucible_timer.model.codec import decode, encode, to_document
from crucible_timer.model.environment import Context
from crucible_timer.model.record import Profile
from crucible_timer.model.result import Cost, CostKind, Metadata, RawSamples, Sampling
from crucible_timer.store.documents import naming_damage, parse_document
from crucible_timer.store.records import read_record, write_record

FORMAT = 1
SUFFIX = ".crucible.json.gz"
CURE = "delete it to go on without its facts, or measure that commit again"

# A long history has the same facts for most results, and the report tells them apart by identity.
_shared_facts: dict[tuple[str, bytes], Metadata] = {}
_MOST_SHARED_FACTS = 8192


@dataclass(frozen=True, slots=True)
class CaseDetails:
    # asv can rewrite its file without the plugin. The details hold only while these two match it.
    version: str | None
    value: float | None  # None where the case failed or was skipped
    facts: Metadata
    samples: RawSamples = ()
    costs: Sequence[Cost] = ()
    profile: Profile | None = None  # read only with the samples
    answer: str = ""


@dataclass(frozen=True)
class _File:
    """Cases share few contexts, samplings and kinds of cost, and refer to them by index."""

    format: int
    contexts: list[Context]
    samplings: list[Sampling]
    cases: dict[
        str, dict[str, Any]
    ]  # the fields of Facts, and `version`, `value`, `costs`, `answer`
    cost_kinds: list[CostKind] = field(default_factory=list)


def details_path(results_file: Path) -> Path:
    return results_file.with_name(results_file.name.removesuffix(".json") + SUFFIX)


def write_details(results_file: Path, cases: Mapping[str, CaseDetails]) -> None:
    file = _File(FORMAT, [], [], {})
    for name, case in cases.items():
        entry = to_document(case.facts)
        entry["context"] = _index_in(file.contexts, case.facts.context)
        entry["sampling"] = _index_in(file.samplings, case.facts.sampling)
        entry["costs"] = [(_index_in(file.cost_kinds, c.kind), c.readings) for c in case.costs]
        entry["answer"] = case.answer or None
        stated = {key: value for key, value in entry.items() if value not in (None, (), [])}
        file.cases[name] = {"version": case.version, "value": case.value, **stated}
    samples = {
        name: [[float(f"{sample:.6g}") for sample in one_round] for one_round in case.samples]
        for name, case in cases.items()
    }
    # One JSON document, with the bulky samples on a line of their own for readers to pass over.
    profiles = {
        name: _stored_profile(results_file.parent, case.profile)
        for name, case in cases.items()
        if case.profile
    }
    text = f"{encode(file)[:-1]},\n{encode({'samples': samples, 'profiles': profiles})[1:]}\n"
    write_atomically(details_path(results_file), gzip.compress(text.encode(), 6, mtime=0))


def read_details(
    results_file: Path, *, with_samples: bool = True, brief: bool = False
) -> dict[str, CaseDetails]:
    """Empty where there is no details file.

    `brief` drops the telemetry and rounds the floor, so that a long history shares few `Facts`.
    """
    path = details_path(results_file)
    if not path.exists():
        return {}
    document = (None if with_samples else _read_summary(path)) or read_json(path)
    file = parse_document(document, path, _File, FORMAT, CURE)
    with naming_damage(path, CURE):
        samples = decode(document["samples"], dict[str, list[list[float]]]) if with_samples else {}
        setups = repr((file.contexts, file.samplings))
        cases = {
            name: _case(entry, file, setups, samples.get(name, ()), brief)
            for name, entry in file.cases.items()
        }
        stored = document.get("profiles", {}) if with_samples else {}
        for name, entry in decode(stored, dict[str, dict[str, Any]]).items():
            cases[name] = replace(cases[name], profile=load_profile(path.parent, entry))
        return cases


def _stored_profile(machine_dir: Path, profile: Profile) -> dict[str, Any]:
    return {
        "record": profile.record and write_record(machine_dir, profile.record),
        "step_seconds": [float(f"{seconds:.4g}") for seconds in profile.step_seconds],
        "functions": [replace(f, seconds=float(f"{f.seconds:.4g}")) for f in profile.functions],
        "why_no_record": profile.why_no_record,
    }


def load_profile(machine_dir: Path, entry: dict[str, Any]) -> Profile:
    name = entry.pop("record", None)
    if name and not (record := read_record(machine_dir, name)):
        return decode(entry | {"step_seconds": (), "why_no_record": "its record is gone"}, Profile)
    return decode(entry | {"record": record if name else None}, Profile)


def _case(
    entry: dict[str, Any], file: _File, setups: str, samples: RawSamples, brief: bool
) -> CaseDetails:
    version, value, costs = entry.pop("version"), entry.pop("value"), entry.pop("costs", ())
    answer = str(entry.pop("answer", ""))
    if brief:
        entry.pop("telemetry", None)
        entry["floor_s"] = round(entry["floor_s"] * 1e7) / 1e7
    key = setups, marshal.dumps(entry, 2)  # as telling as its repr, and far quicker
    if not (facts := _shared_facts.get(key)):
        entry["context"] = file.contexts[entry["context"]]
        entry["sampling"] = file.samplings[entry["sampling"]]
        if len(_shared_facts) >= _MOST_SHARED_FACTS:
            _shared_facts.clear()
        facts = _shared_facts[key] = decode(entry, Metadata)
    if costs:
        indexed = decode(costs, list[tuple[int, tuple[float, ...]]])
        costs = tuple(Cost(file.cost_kinds[kind], readings) for kind, readings in indexed)
    return CaseDetails(version, value, facts, samples, costs, answer=answer)


def _read_summary(path: Path) -> Any:
    """The first line alone, which spares decompressing the samples. None if laid out otherwise."""
    try:
        line = read_text(path, first_line=True).rstrip().removesuffix(",")
        summary = msgspec.json.decode(line + "}", type=dict)
    except (CrucibleError, ValueError, RecursionError):
        return None
    return summary if summary.keys() >= {"format", "contexts", "samplings", "cases"} else None


def _index_in(known: list[Any], item: object) -> int:
    if item not in known:
        known.append(item)
    return known.index(item)
