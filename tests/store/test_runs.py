import gzip
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import Context
from crucible_timer.model.result import CaseResult, Metadata, Sampling, Status
from crucible_timer.model.round import Note, Telemetry, Tier
from crucible_timer.store.catalog import read_catalog
from crucible_timer.store.confirmations import (
    Confirmation,
    append_confirmations,
    read_confirmations,
)
from crucible_timer.store.details import CaseDetails, details_path, read_details, write_details
from crucible_timer.store.runs import find_runs, read_run
from tests.present.records import launch, profile
from tests.report.histories import ADD, Stored, facts

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1" / "smallest"
SAMPLE = FORMAT_1 / "box" / "0a1b2c3d-overlay.json"


@pytest.fixture
def stored(tmp_path):
    return Stored(tmp_path / "a projèct")


def test_the_stored_samples_of_format_1_still_read():
    run = read_run(SAMPLE)
    assert (run.commit[:8], run.machine, run.env_name) == ("0a1b2c3d", "box", "overlay")
    context = Context("GPU", "GPU-1", "580.1", {"torch": "2.11.0"}, 4.8e12, "CPU")
    notes, telemetry = (Note("shared", "the card is shared"),), Telemetry(1965, 1980, 0.1, ("hw",))
    known = Metadata(
        context, Sampling("cuda"), Tier.A, 32e-9, 2.4e-6, None, notes, 12.0, 1.0, telemetry
    )
    assert run.cases == {
        "a.time_a(1)": CaseResult(Status.OK, 2e-6, (1e-6, 3e-6), (1e-6, 3e-6), "v1", known),
        "a.time_a(2)": CaseResult(
            Status.FAILED, version="v1", facts=Metadata(context, Sampling("cuda"), why="It raised")
        ),
    }
    assert read_details(SAMPLE)["a.time_a(1)"].samples == [[1e-6, 1e-6], [3e-6, 3e-6]]
    assert read_catalog(FORMAT_1)["a.time_a"].baseline == {"n": "1"}
    assert read_confirmations(SAMPLE.parent) == [
        Confirmation(
            "overlay", "a.time_a(1)", "v1", "a", "b", "slower", "why", 1.5, (1.4, 1.6), "c"
        )
    ]


def test_asvs_format_1_in_each_of_its_shapes(tmp_path):
    results = {
        "a.time_bare": 1.5,
        "a.time_failed": None,
        "a.time_one": {"result": 2.0, "stats": {"ci_99": [1.0, 3.0]}},
        "a.time_grid": {
            "result": [1.0, math.nan],
            "params": [["1", "'x'"]],
            "stats": [{"ci_99": [0.5, 2.0]}, None],
        },
    }
    path = tmp_path / "old.json"
    header = {"version": 1, "commit_hash": "abcd1234", "date": 5, "python": "2.7"}
    versions = {"a.time_one": "v"}
    path.write_text(json.dumps({**header, "results": results, "benchmark_version": versions}))
    assert read_run(path).cases == {
        "a.time_bare": CaseResult(Status.OK, 1.5),
        "a.time_failed": CaseResult(Status.FAILED),
        "a.time_one": CaseResult(Status.OK, 2.0, (1.0, 3.0), version="v"),
        "a.time_grid(1)": CaseResult(Status.OK, 1.0, (0.5, 2.0)),
        "a.time_grid('x')": CaseResult(Status.SKIPPED),
    }


@pytest.mark.parametrize(
    ("value", "of_time", "of_track"),
    [
        (None, "failed", "failed"),
        (math.nan, "skipped", "skipped"),
        (math.inf, "invalid", "invalid"),
        (10**400, "invalid", "invalid"),
        ("1.5", "invalid", "invalid"),
        (0, "invalid", "ok"),
        (-1.0, "invalid", "ok"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_each_odd_value_has_its_status(stored, value, of_time, of_track):
    cases = read_run(stored.write(0, {"a.time_a": [[value]], "a.track_a": [[value]]})).cases
    assert [case.status for case in cases.values()] == [of_time, of_track]


def test_samples_are_rounds_only_for_a_benchmark_with_a_clock(stored):
    stored.declare("a.time_stock", clock=None)
    path = stored.measure(0, {ADD: 1.0, "a.time_stock": 1.0}, facts=None)
    assert [len(case.rounds) for case in read_run(path).cases.values()] == [8, 0]
    stored.declare(version="since given a clock")
    assert read_run(path).cases[ADD].rounds == ()


@pytest.mark.parametrize(("value", "version"), [(2.0, "v1"), (1.0, "v2"), (None, "v1")])
def test_details_lapse_once_asv_has_rewritten_the_result(stored, value, version):
    path = stored.write(0, {ADD: [[1.0], [], "v1"]})
    write_details(path, {ADD: CaseDetails("v1", 1.0, facts())})
    assert read_run(path).cases[ADD].facts == facts()
    stored.write(0, {ADD: [[value], [], version]})
    assert read_run(path).cases[ADD].facts is None


def test_a_case_that_was_not_selected_is_absent_and_a_skip_keeps_its_reason(stored):
    path = stored.write(0, {ADD: [[math.nan, math.nan], [["1", "2"]], "v1"]})
    write_details(path, {f"{ADD}(1)": CaseDetails("v1", None, facts(why="no GPU"))})
    ((name, case),) = read_run(path).cases.items()
    assert (name, case.status, case.facts.why) == (f"{ADD}(1)", Status.SKIPPED, "no GPU")


def test_find_runs_takes_a_prefix_and_any_file_name_and_opens_no_other_commits_file(stored):
    stored.measure(0, 1.0, started_at=3)
    stored.measure(0, 1.0, machine="other", file="x/20260102-nightly.json", started_at=2)
    stored.measure(1, 1.0).write_text("damaged")
    for commit in (stored.hash(0), stored.hash(0)[:5].upper()):
        assert [run.machine for run in find_runs(stored.results, commit)] == ["other", "box"]
    assert find_runs(stored.results, stored.hash(2)) == []
    with pytest.raises(CrucibleError, match="not valid JSON"):
        find_runs(stored.results, stored.hash(1))


def test_an_ambiguous_prefix_is_refused(stored):
    stored.hashes = ["abcd" + "0" * 36, "abcd" + "1" * 36]
    stored.measure_all([1.0, 1.0])
    with pytest.raises(CrucibleError, match="give more digits"):
        find_runs(stored.results, "abcd")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_files_read_the_same_however_they_were_saved(tmp_path, encoding):
    copy = shutil.copytree(FORMAT_1, tmp_path / "résultats")
    for path in copy.rglob("*.json*"):
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as file:
            document = json.load(file)
        with opener(path, "wt", encoding=encoding, newline="\r\n") as file:
            json.dump(document, file, indent=2)
    assert read_run(copy / SAMPLE.relative_to(FORMAT_1)).cases == read_run(SAMPLE).cases


def test_a_newer_format_is_refused_by_name(stored):
    path = stored.measure(0, 1.0)
    for newer in (details_path(path), path.with_name("confirmations.json.gz")):
        newer.write_bytes(gzip.compress(b'{"format": 2}'))
    for read, argument in ((read_run, path), (read_confirmations, path.parent)):
        with pytest.raises(CrucibleError, match=r"json\.gz: is in format 2.*upgrade"):
            read(argument)
    path.write_text(path.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(CrucibleError, match="asv's format 3"):
        read_run(path)


def test_confirmations_appended_at_once_are_all_kept(tmp_path):
    entries = [Confirmation("e", f"case {n}", None, "a", "b", "same", "why") for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda entry: append_confirmations(tmp_path / "box", [entry]), entries))
    assert set(read_confirmations(tmp_path / "box")) == set(entries)


@pytest.mark.parametrize("bad", [float("nan"), None, 0.0])
def test_a_round_that_is_no_time_makes_the_result_invalid(stored, bad):
    stored.declare()
    path = stored.write(0, {ADD: [[1.0], [], "v1", 1, [0.9], [1.1], [[1.0] * 7 + [bad]]]})
    assert read_run(path).cases[ADD].status is Status.INVALID


def test_a_record_is_stored_once_and_a_result_stands_without_it(tmp_path):
    seen = profile(launch())
    details = {"a": CaseDetails("v", 1.0, Metadata(Context(), Sampling("cuda")), profile=seen)}
    for commit in ("one", "two"):
        write_details(tmp_path / f"{commit}.json", details)
    (record,) = (tmp_path / "records").iterdir()
    stored = read_details(tmp_path / "two.json")["a"].profile
    assert stored.record == seen.record and stored.record.steps[0].where == "ops/a.py:14"
    assert stored.step_seconds == pytest.approx(seen.step_seconds)
    record.unlink()
    assert read_details(tmp_path / "two.json")["a"].profile.why_no_record
