"""Files as format 1 wrote them. Every later release must read them, and write the same keys."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from crucible_timer.model.codec import encode
from crucible_timer.model.record import StepKind
from crucible_timer.model.result import Status
from crucible_timer.store.confirmations import read_confirmations
from crucible_timer.store.details import read_details
from crucible_timer.store.runs import find_runs
from tests.comments.samples import run_cli
from tests.projects import ONE

SAMPLES = Path(__file__).parent / "fixtures" / "format1"
RESULTS = SAMPLES / "results"


def sample(name):
    return json.loads((SAMPLES / name).read_text("utf-8"))


def test_a_gpu_run_opens_whole():
    (run,) = find_runs(RESULTS, "66097e92")
    name = "softmax.Softmax.time_softmax((32768, 1024), 'triton')"
    result, facts = run.cases[name], run.cases[name].facts
    assert (result.value, len(result.rounds)) == (pytest.approx(32.51e-6, rel=1e-3), 2)
    assert (facts.context.gpu, facts.context.versions["torch"]) == ("NVIDIA H200", "2.11.0")
    assert (facts.sampling.clock, facts.tier, facts.tick_s) == ("cuda", "B", 32e-9)
    assert (facts.bytes_moved, facts.telemetry.sm_clock_min_mhz) == (2**27, 1980)
    assert [len(samples) for samples in read_details(run.path)[name].samples] == [30, 30]


def test_failures_skips_and_confirmations_keep_their_reasons():
    (confirmation,) = read_confirmations(RESULTS / "scripted")
    assert (confirmation.case, confirmation.verdict, confirmation.ratio) == (ONE, "slower", 1.5)
    (run,) = find_runs(RESULTS, confirmation.after)
    assert [(case.status, case.facts.why) for case in run.cases.values() if not case.value] == [
        (Status.FAILED, "on purpose"),
        (Status.SKIPPED, "not here"),
    ]


def test_the_report_finds_the_same_changes_and_writes_the_same_keys(tmp_path, monkeypatch):
    shutil.copytree(RESULTS, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    assert run_cli("report", "--results", "results", "--output", "site").status == 0
    now, then = json.loads((tmp_path / "site/changes.json").read_text()), sample("changes.json")
    assert then.keys() <= now.keys()
    assert (now["format"], now["cases"], now["unreadable"]) == (1, then["cases"], [])
    for new, old in zip(now["changes"], then["changes"], strict=True):
        assert old.keys() <= new.keys()
        assert (new["after"], new["verdict"]) == (old["after"], "slower")
        assert new["ratio"] == pytest.approx(old["ratio"])


def test_the_probe_writes_the_same_keys():
    written = json.loads(run_cli("probe", "--quick", "--json").out)
    assert sample("probe.json").keys() <= written.keys()


def test_a_record_opens_whole():
    """Its steps were made up, and written by the first release that stored records."""
    folder = SAMPLES / "with-records"
    profile = read_details(folder / "0a1b2c3d-overlay.json")["a.time_a"].profile
    (path,) = (folder / "records").iterdir()
    stored, read = json.loads(gzip.decompress(path.read_bytes()))["record"], profile.record
    assert {step.kind for step in read.steps} == set(StepKind)
    assert read.steps[0].kernel.attributes is None
    assert json.loads(encode(read)) == stored
    assert (profile.step_seconds[0], profile.functions[0].name) == (1e-5, "rms")
