"""Saving results: atomically, merged with what other runs saved, and with the details file."""

import contextlib
import copy
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asv import util
from asv.results import Results
from filelock import FileLock

from crucible_timer.asv_plugin.results.cells import BenchmarkRow, merge, read_rows, write_row
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES, read_json, write_atomically
from crucible_timer.store.asv_file import read_asv_file
from crucible_timer.store.catalog import CATALOG_NAME
from crucible_timer.store.details import CaseDetails, details_path, read_details, write_details

_COLUMNS = (
    *("_results", "_stats", "_samples", "_profiles"),
    *("_benchmark_params", "_benchmark_version", "_started_at", "_duration"),
)
_DRAFT = ".draft"
_stock_load = Results.load
_stock_save = Results.save


@dataclass
class Bookkeeping:
    """What we must know about a Results object, beyond what asv keeps in it."""

    path: Path | None = None  # the file that it is for; None if it is not going to be saved
    as_loaded: Any = None  # a copy, by which to tell what has been changed since
    details: dict[str, CaseDetails] = field(default_factory=dict)  # of this run's cases
    saved_details: dict[str, CaseDetails] = field(default_factory=dict)
    tentative: bool = False  # must not replace a full result


def bookkeeping_for(results: Any) -> Bookkeeping:
    return vars(results).setdefault("_crucible", Bookkeeping())


def install() -> None:
    stock_load_data, stock_rm, stock_load_json = Results.load_data, Results.rm, util.load_json

    def load(path: str, machine_name: str | None = None) -> Any:
        try:
            results = _stock_load(path, machine_name)
        except (TypeError, AttributeError, ValueError, IndexError) as error:
            raise util.UserError(f"{path}: damaged ({error}); delete it") from error
        _refuse_too_many(path, results._benchmark_params.values())
        _remember(results, Path(path))
        return results

    def load_data(results: Any, results_dir: str) -> None:
        path = Path(results_dir, results._filename)
        finish_interrupted_saves(path.parent)
        stored_rows(path, with_samples=False)  # refuse now what could not be merged with later
        stock_load_data(results, results_dir)
        _remember(results, path)

    def rm(results: Any, results_dir: str) -> None:
        stock_rm(results, results_dir)
        details_path(Path(results_dir, results._filename)).unlink(missing_ok=True)

    def load_json(path: str, api_version: int | None = None, js_comments: bool = False) -> Any:
        if js_comments or not Path(path).is_file():
            return stock_load_json(path, api_version, js_comments)
        return _load_json(Path(path), api_version)

    Results.load, Results.load_data, Results.rm = staticmethod(load), load_data, rm
    Results.save = save
    util.load_json, util.write_json = load_json, _write_json


def stored_rows(path: Path, *, with_samples: bool = True) -> dict[str, BenchmarkRow]:
    if not path.exists():
        return {}
    read_asv_file(path)  # for its checks, which name what is wrong
    return read_rows(_stock_load(str(path)), read_details(path, with_samples=with_samples))


def save(results: Any, results_dir: str) -> None:
    path = Path(results_dir, results._filename)
    _merge_into(path, results)
    _remember(results, path)


def save_early(results: Any, only: str | None = None) -> None:
    """Save now, if asv is going to save these results later.

    `only` names one finished benchmark.
    """
    path = bookkeeping_for(results).path
    if path and only:
        _merge_into(path, results, only)
    elif path:
        save(results, str(path.parent.parent))


def finish_interrupted_saves(machine_dir: Path) -> None:
    if any(machine_dir.glob(f".*{_DRAFT}")):
        with FileLock(machine_dir / ".lock"):
            _put_drafts_in_place(machine_dir)


def _merge_into(path: Path, results: Any, only: str | None = None) -> None:
    bookkeeping = bookkeeping_for(results)
    base = (
        read_rows(bookkeeping.as_loaded, bookkeeping.saved_details) if bookkeeping.as_loaded else {}
    )
    ours = read_rows(results, bookkeeping.details)
    if only:
        ours = base | {only: ours[only]}
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"):
        _put_drafts_in_place(path.parent)
        _draft(results, merge(base, ours, stored_rows(path), tentative=bookkeeping.tentative), path)
        _put_drafts_in_place(path.parent)


def _draft(template: Any, rows: dict[str, BenchmarkRow], path: Path) -> None:
    """Write drafts of the results and details files.

    The two files must change together. Once the results' draft exists, both drafts are whole.
    """
    draft = path.with_name(f".{path.name}{_DRAFT}")
    results = copy.copy(template)
    for column in _COLUMNS:
        setattr(results, column, {})
    results._duration = {key: s for key, s in template.duration.items() if key.startswith("<")}
    results._filename = draft.name
    for benchmark, row in rows.items():
        write_row(results, benchmark, row)
    details = {n: c.details for row in rows.values() for n, c in row.cells.items() if c.details}
    try:
        if details:
            write_details(draft, details)
        else:
            details_path(draft).unlink(missing_ok=True)
        _stock_save(results, str(path.parent))
    except CrucibleError as error:
        details_path(draft).unlink(missing_ok=True)
        cause = getattr(error.__cause__, "strerror", error)
        raise CrucibleError(
            f"{path}: cannot be written: {cause}. What it held before is unchanged; "
            "fix that and run again"
        ) from error
    if not details:
        details_path(path).unlink(missing_ok=True)


def _put_drafts_in_place(machine_dir: Path) -> None:
    for draft in machine_dir.glob(f".*{_DRAFT}"):
        path = draft.with_name(draft.name[1:].removesuffix(_DRAFT))
        if details_path(draft).exists():
            details_path(draft).replace(details_path(path))
        draft.replace(path)


def _remember(results: Any, path: Path) -> None:
    bookkeeping = bookkeeping_for(results)
    bookkeeping.path, bookkeeping.saved_details = path, dict(bookkeeping.details)
    bookkeeping.as_loaded = copy.copy(results)
    del bookkeeping.as_loaded._crucible  # a cycle would keep every loaded file in memory for longer
    for column in _COLUMNS:
        setattr(bookkeeping.as_loaded, column, dict(getattr(results, column)))


def _refuse_too_many(path: Path | str, params: Iterable[Any]) -> None:
    """Raise if a file has too many cases.

    asv would list every combination, until memory ran out.
    """
    with contextlib.suppress(TypeError):  # damage of another kind, which is named elsewhere
        if sum(math.prod(map(len, axes or ())) for axes in params) > MAX_CASES:
            raise util.UserError(f"{path}: more than the limit of {MAX_CASES:,} cases; delete it")


def _load_json(path: Path, api_version: int | None) -> Any:
    """Load JSON as asv does, but within our limits and in any Unicode encoding."""
    try:
        document = read_json(path)
    except CrucibleError as error:
        raise util.UserError(str(error)) from error
    if path.name == CATALOG_NAME and isinstance(document, dict):
        entries = [entry for entry in document.values() if isinstance(entry, dict)]
        _refuse_too_many(path, (entry.get("params") for entry in entries))
    if api_version is None:
        return document
    found = document.pop("version", None) if isinstance(document, dict) else None
    if type(found) is not int:
        raise util.UserError(f"{path}: has no version, so asv did not write it")
    if found != api_version:
        cure = "run `asv update`" if found < api_version else "upgrade asv"
        raise util.UserError(f"{path}: is in format {found}, not {api_version}; {cure}")
    return document


def _write_json(
    path: str, document: Any, api_version: int | None = None, compact: bool = False
) -> None:
    if api_version is not None:
        document = {**document, "version": api_version}
    text = json.dumps(document) if compact else json.dumps(document, indent=4, sort_keys=True)
    write_atomically(Path(path), text.encode())
