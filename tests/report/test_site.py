"""The files that are written, and the command that writes them."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from crucible_timer.errors import CrucibleError
from crucible_timer.report import analyse, write_report
from crucible_timer.report.setup import ReportSetup
from crucible_timer.store.details import details_path
from tests.report.histories import ADD, Stored, facts

STEP = [100e-6] * 3 + [120e-6] * 3
ATOM = "{http://www.w3.org/2005/Atom}"


def report(folder, *arguments, **environ):
    command = [sys.executable, "-X", "importtime", "-m", "crucible_timer", "report", *arguments]
    environ = {**os.environ, **environ}
    return subprocess.run(command, cwd=folder, capture_output=True, env=environ, encoding="utf-8")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_needs_no_repository_config_asv_or_torch(stored):
    stored.measure_all(STEP)
    done = report(stored.folder, "--results", "results", "--output", "out", PATH="")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[0] == "1 open regression"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"torch", "asv", "plotly"}
    page = " ".join((stored.folder / "out" / "index.html").read_text().split())
    assert "placed by date" in page
    assert "1 case measured over 6 commits, 2025-06-15 to 2025-06-20, on Test GPU (box)." in page


def test_the_command_follows_the_config_in_any_locale(in_git):
    in_git.measure_all(STEP)
    accepted = [{"commit": in_git.hash(3)[:8], "reason": "Präzision first"}]
    in_git.configure(html_dir="www", crucible={"accepted": accepted})
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "crucible_timer", "report"],
        cwd=in_git.results,
        capture_output=True,
        env={**os.environ, **ascii_only},
    )
    assert done.stdout.startswith(b"No open regressions"), done.stderr
    page = (in_git.folder / "www" / "crucible" / "index.html").read_text(encoding="utf-8")
    assert "accepted: Präzision first" in page


def test_unreadable_files_are_named_and_the_rest_is_shown(stored):
    stored.measure_all(STEP)
    broken = [
        stored.measure(6, 1.0),
        details_path(stored.measure(0, STEP[0])),
        stored.results / "benchmarks.json",
        stored.results / "box" / "confirmations.json.gz",
    ]
    for path in broken:
        path.write_text("{")
    done = report(stored.folder, "--results", "results", "--output", "out")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "1 open regression")
    page = (stored.folder / "out" / "index.html").read_text()
    assert all(path.name in done.stderr and path.name in page for path in broken)


def test_with_nothing_readable_it_fails_and_the_old_site_stays(stored):
    path = stored.measure(0, 1.0)
    before = contents(stored.publish())
    path.write_text("[]")
    done = report(stored.folder, "--results", "results", "--output", "site")
    assert done.returncode == 2
    assert "no readable results" in done.stderr and path.name in done.stderr
    assert contents(stored.folder / "site") == before


def test_it_replaces_its_own_files_and_no_others(stored):
    stale = stored.measure(9, 1.0)
    stored.measure(0, 1.0)
    site = stored.folder / "site"
    site.mkdir()
    (site / "index.html").write_text("mine")
    with pytest.raises(CrucibleError, match=r"holds index\.html, but no earlier report"):
        stored.publish()
    (site / "index.html").rename(site / "CNAME")
    stored.publish()
    stale.unlink()
    (site / ".draft-of-a-killed-run").mkdir()
    os.utime(site / ".draft-of-a-killed-run", (0, 0))
    stored.publish()
    assert (site / "CNAME").read_text() == "mine"
    assert [path.stem for path in (site / "commit").iterdir()] == [stored.hash(0)]
    assert not list(site.glob(".*"))


def test_a_template_can_be_overridden_and_a_broken_one_costs_nothing(stored, tmp_path):
    stored.measure_all(STEP)
    templates, site = tmp_path / "templates", tmp_path / "site"
    (templates / "static").mkdir(parents=True)
    (templates / "static" / "icon.svg").write_text("our icon")
    base = templates / "base.html"
    base.write_text('{% extends "default/base.html" %}{% block footer %}Our team{% endblock %}')
    analysis = analyse(ReportSetup(stored.results, templates=templates))
    assert "Our team" in write_report(analysis, site).read_text()
    assert (site / "static" / "icon.svg").read_text() == "our icon"
    before = contents(site)
    for mistake in ("{% if %}", "{{ nothing }}", "{{ 1 / 0 }}"):
        base.write_text(f"\n{mistake}")
        with pytest.raises(CrucibleError, match=r"base\.html, line 2"):
            write_report(analysis, site)
        assert contents(site) == before


def test_changes_json_keeps_what_format_1_promised(tmp_path):
    stored = Stored(tmp_path)
    for number, level in enumerate(STEP):
        stored.measure(number, {ADD: level, "b.time_b": None})
    written = json.loads((stored.publish() / "changes.json").read_text())
    promised = json.loads(
        (Path(__file__).parents[1] / "fixtures/format1/changes-with-failure.json").read_text()
    )

    def assert_holds(new, old):
        if isinstance(old, dict):
            for key in old:
                assert_holds(new[key], old[key])
        elif isinstance(old, list):
            for pair in zip(new, old, strict=True):
                assert_holds(*pair)
        else:
            assert new == (pytest.approx(old, rel=0.01) if isinstance(old, float) else old)

    assert_holds(written, promised)


def test_users_text_stays_text_in_every_export(tmp_path):
    name = '=HYPERLINK("x"),|\n<b>&@user 名前\x01' + "long" * 80
    stored = Stored(tmp_path, ["Fine"] * 3 + ["]]> <i>& /close \x1b"] * 3)
    stored.measure_all([{name: level, "half.time_\ud800": level} for level in STEP], facts=facts())
    site = stored.publish()
    shown = name.replace("\x01", "\ufffd")
    assert name in [c["name"] for c in json.loads((site / "changes.json").read_text())["changes"]]
    entries = ElementTree.parse(site / "feed.xml").findall(f"{ATOM}entry")
    assert sorted(e.findtext(f"{ATOM}title").partition(" is slower")[0] for e in entries) == [
        shown,
        "half.time_\ufffd",
    ]
    assert "]]> <i>& /close" in entries[0].findtext(f"{ATOM}summary")
    with (site / "results.csv").open(newline="", encoding="utf-8") as file:
        assert next(csv.DictReader(file))["case"] == f"'{shown}"
    assert all(path.name.isascii() and len(path.name) < 100 for path in site.rglob("*"))


def test_the_csv_has_a_row_for_every_result(stored):
    stored.measure_all([100e-6, None])
    stored.stock(2, "a.track_loss", -2.5, unit="nats")
    with (stored.publish() / "results.csv").open(newline="") as file:
        loss, worked, failed = csv.DictReader(file)
    assert (loss["value"], loss["low"], loss["unit"]) == ("-2.5", "", "nats")
    assert 99e-6 < float(worked["low"]) < float(worked["value"]) < float(worked["high"]) < 101e-6
    assert (worked["commit"], worked["rounds"]) == (stored.hash(0), "8")
    assert (failed["status"], failed["value"]) == ("failed", "")


@pytest.mark.parametrize(
    ("levels", "text"),
    [(STEP, "1 open regression"), (STEP[:3], "no open regressions"), ([None], "1 failing case")],
)
def test_the_badge_says_it_in_words(stored, levels, text):
    stored.measure_all(levels)
    badge = ElementTree.parse(stored.publish() / "badge.svg").getroot()
    assert badge.get("aria-label") == f"benchmarks: {text}"


def test_past_the_limit_the_samples_that_matter_are_kept(stored, monkeypatch):
    stored.measure_all(STEP)
    one = next(stored.publish().glob("data/samples/*")).stat().st_size
    monkeypatch.setattr("crucible_timer.report.pages.sample_files.MOST_SAMPLE_BYTES", 1.5 * one)
    kept = {path.name[:12] for path in stored.publish().glob("data/samples/*")}
    assert kept == {stored.hash(number)[:12] for number in (2, 3, 4, 5)}


@pytest.mark.parametrize(("noise", "mood"), [(0.002, "good"), (0.15, "unsure")])
def test_a_history_too_noisy_to_show_a_regression_is_not_green(stored, noise, mood):
    for number in range(3):
        stored.measure(number, 100e-6, noise=noise)
    page = (stored.publish() / "index.html").read_text()
    assert f'class="hero {mood}"' in page
    assert ("% could hide" in page) == (mood == "unsure")
