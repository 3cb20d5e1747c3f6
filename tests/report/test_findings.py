"""Findings: how they are grouped and ranked, what they offer next, and that their numbers agree."""

import csv
import gzip
import html
import json
import math
import re
import shlex

import numpy as np
import pytest

from crucible_timer.config import Accepted, parse_settings
from crucible_timer.patterns import compile_patterns
from crucible_timer.report import write_report
from crucible_timer.report.analysis.neighbours import NeighbourField, Neighbours
from tests.present.records import launch, profile
from tests.report.histories import ADD, CARD, facts, on
from tests.report.test_site import contents

FAST, SLOW = 100e-6, 120e-6
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
MOVE = re.compile(r"([\d.,]+) (\S+) → ([\d.,]+) (\S+?)(?: now)?, ([-+\d.,]+)(%| times)")


def published(stored, **settings):
    return json.loads((stored.publish(**settings) / "changes.json").read_text())


def measure_cases(stored, *histories, params=None, **where):
    stored.declare(params=[params or [str(n) for n in range(len(histories))]], param_names=["n"])
    stored.measure_all([list(levels) for levels in zip(*histories, strict=True)], **where)


def text_of(path):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", path.read_text())).split())


def test_findings_rank_by_what_is_left(stored):
    measure_cases(
        stored,
        [1, 1, 2, 2, 2, 2, 20, 20, 20, 20, 20, 20],
        [1, 1, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5],
        [1, 1, 1, 50, 50, 50, 50, 50, 1.3, 1.3, 1.3, 1.3],
        [1, 1, 1, 1, 99, 99, 99, 99, 99, 1, 1, 1],
    )
    findings = published(stored)["findings"]
    told = [(f["state"], len(f["cases"]), round(f["standing_ratio"], 1)) for f in findings]
    assert told[:3] == [("open", 1, 10), ("open", 2, 2), ("open", 1, 1.3)]
    assert [state for state, _, _ in told[3:]] == ["improved", "improved", "fixed"]
    assert "10 times" in text_of(stored.folder / "site/index.html")


def test_a_break_neither_adds_to_a_loss_nor_closes_it(stored):
    for number, level in enumerate([1, 1, 2, 2, 0.5, 0.5]):
        stored.measure(number, level, facts() if number < 4 else on(driver="590"))
    (finding,) = published(stored)["findings"]
    assert (finding["state"], finding["standing_ratio"]) == ("open", pytest.approx(2, 0.01))


def test_a_retired_machines_losses_and_failures_are_set_apart(stored):
    stored.measure_all([FAST, FAST, SLOW, SLOW, None], machine="old")
    for number in (3, 20, 25, 30):
        stored.measure(number, FAST, on(gpu="New GPU"), machine="new")
    assert stored.story() == [("open", 1, 2)]
    stored.measure(60, FAST, on(gpu="New GPU"), machine="new")
    assert (stored.story(), stored.analyse().headline) == ([("stale", 1, 2)], "No open regressions")
    assert "Last measured long ago 1" in text_of(stored.publish() / "index.html")
    stored.measure(60, None, machine="old")  # it is still in use, and still fails
    assert stored.analyse().headline == "1 failing case"


@pytest.mark.parametrize("params", [["'a b'", "[1, 2]", "3"], ["'('", "[9-1]", '"$x`\'"']])
@pytest.mark.parametrize("slowed", [1, 2])
def test_the_next_steps_pick_out_the_findings_own_cases(in_git, params, slowed):
    in_git.declare(params=[params], param_names=["n"])
    for number in (0, 1, 2, 5, 6):  # the last case's range is longer, and holds the others'
        own = [SLOW * (2 - case / 2) if number > 2 and case < slowed else FAST for case in (0, 1)]
        in_git.measure(number, [*own, None if number == 2 else FAST if number < 2 else SLOW])
    finding = published(in_git)["findings"][0]
    command, entry = finding["next_steps"]
    *words, pattern = shlex.split(command)
    assert words == ["crucible-timer", "bisect", in_git.hash(2)[:8], in_git.hash(5)[:8], "-b"]
    names = [f"{ADD}({value})" for value in params]
    assert list(filter(re.compile(pattern).search, names)) == names[:1]
    accepted = parse_settings({"accepted": [json.loads(entry)]}, "config").accepted
    analysis = in_git.analyse(accepted=accepted)
    assert [(f.state, f.cases) for f in analysis.findings] == [
        ("open", names[2:]),
        ("accepted", names[:slowed]),
    ]
    for name in names:  # a name as the page shows it serves as well
        assert list(filter(compile_patterns([name])[0].search, names)) == [name]


def test_a_whole_name_accepts_no_longer_one_and_an_idle_entry_is_reported(stored):
    stored.measure_all([{ADD: level, f"{ADD}_relu": level} for level in (FAST, FAST, SLOW, SLOW)])
    entries = [Accepted(stored.hash(2)[:8], "fine", name) for name in (ADD, "time_sub")]
    document = published(stored, accepted=tuple(entries))
    assert [f["cases"] for f in document["findings"]] == [[f"{ADD}_relu"], [ADD]]
    (message,) = document["unmatched"]
    assert "'time_sub', but no case" in message in text_of(stored.folder / "site/index.html")


@pytest.mark.parametrize(
    ("later", "command"),
    [
        (
            {"versions": {"torch": "2.12.0+cu130"}},
            "{3} {3} --base-with torch==2.11.0 --head-with torch==2.12.0+cu130",
        ),
        ({"driver": "590.1"}, "{2} {3}"),
        ({"versions": {"torch": "2.12; rm -r ."}}, "{2} {3}"),
    ],
)
def test_a_move_at_a_break_has_its_size_its_cause_and_a_command(stored, later, command):
    for number in range(3):
        stored.measure(number, FAST, facts(CARD), profile=profile(launch(100)))
        stored.measure(number + 3, SLOW, on(**later), profile=profile(launch(120, local_bytes=64)))
    (entry,) = published(stored)["breaks"]
    command = command.format(*(stored.hash(number)[:8] for number in range(4)))
    assert entry["command"] == rf"crucible-timer check {command} -b '^add\.Add\.time_add$'"
    for page in ("index.html", f"commit/{stored.hash(3)}.html"):
        text = text_of(stored.folder / "site" / page)
        assert entry["command"] in text and "spills to local memory" in text
        assert re.search(r"\+(19\.\d|20\.\d)% environment", text)


def test_a_break_with_no_move_offers_nothing(stored):
    for number in range(4):
        stored.measure(number, FAST, facts() if number < 2 else on(driver="590"))
    assert [entry["command"] for entry in published(stored)["breaks"]] == [None]


@pytest.mark.parametrize("seed", range(4))
def test_the_numbers_of_any_history_agree(stored, seed):
    random = np.random.default_rng(seed)
    factors = random.choice([1, 0.4, 1.3, 2.5, 8], (2, 6, 14), p=[0.84, 0.07, 0.03, 0.04, 0.02])
    for machine, histories in zip("ab", 1e-3 * factors.cumprod(axis=2), strict=True):
        failing = np.where(random.random(histories.shape) < 0.08, None, histories)
        measure_cases(stored, *failing.tolist(), machine=machine)
    document, site = published(stored), stored.folder / "site"
    findings, changes, overview = document["findings"], document["changes"], site / "index.html"

    pages = [overview, *site.glob("commit/*"), *site.glob("benchmark/*")]
    moves = [move for page in pages for move in MOVE.findall(text_of(page))]
    assert len(moves) > len(changes) > 5
    for old, old_unit, new, new_unit, size, kind in moves:
        old, new, size = (float(number.replace(",", "")) for number in (old, new, size))
        ratio = new * UNITS[new_unit] / (old * UNITS[old_unit])
        rounding = 0.003 if kind == "%" else 0.06 if size < 10 else 0.5 + ratio / 500
        assert ratio == pytest.approx(1 + size / 100 if kind == "%" else size, abs=rounding)

    def event(entry):
        return entry["before"], entry["after"], entry["state"], entry["kind"]

    assert len({event(finding) for finding in findings}) == len(findings)
    in_findings = {(event(finding), name) for finding in findings for name in finding["cases"]}
    assert in_findings == {(event(change), change["name"]) for change in changes}
    standing = [f["standing_ratio"] for f in findings if f["state"] == "open"]
    assert standing == sorted(standing, reverse=True) and min(standing) > 1.02
    assert f"{len(standing)} open regressions" in text_of(overview)
    counts = re.findall(r"(\d+) (?:of 6 )?(?:failing )?cases?\b", text_of(overview))
    assert max(map(int, counts)) == 6

    log = text_of(site / "commits.html")
    for commit in map(stored.hash, range(14)):
        tag = re.search(rf"{commit[:8]} [^-]*?fixed (\d+)", log)
        fixed = {c["name"] for c in changes if c["fixed_at"] == commit and c["state"] == "fixed"}
        assert (int(tag[1]) if tag else 0) == len(fixed)
        page = (site / f"commit/{commit}.html").read_text().partition('id="fixes"')[0]
        assert page.count("<li data-name") == sum(change["after"] == commit for change in changes)

    analysis = stored.analyse()
    for track in {series.track for series in analysis.history.series}:
        cells = Neighbours(analysis).cells(track)
        ratios = cells[NeighbourField.VALUE] / cells[NeighbourField.VALUE_BEFORE]
        has_interval = np.isfinite(cells[NeighbourField.RATIO_LOW])
        is_inside = (cells[NeighbourField.RATIO_LOW] < ratios) & (
            ratios < cells[NeighbourField.RATIO_HIGH]
        )
        assert has_interval.any() and (is_inside == has_interval).all()


def test_one_more_commit_changes_few_files_and_the_csv_files_hold_every_row(stored, monkeypatch):
    for name, limit in (
        ("csv_files.MOST_ROWS", 20),
        ("csv_files.COMMITS_IN_A_FILE", 8),
        ("benchmark_page.COMMITS_IN_A_PART", 8),
    ):
        monkeypatch.setattr(f"crucible_timer.report.pages.{name}", limit)
    for number in range(31):
        if number == 30:
            before = contents(stored.publish())
        stored.measure(number, FAST, facts(floor_s=math.ceil(number / 3) * 1e-6))
    site = stored.publish()
    changed = [path for path, data in contents(site).items() if before.get(path) != data]
    assert len(before) > 80 and len(changed) <= 10
    texts = [gzip.decompress(path.read_bytes()).decode() for path in sorted(site.glob("csv/*"))]
    texts.append((site / "results.csv").read_text())
    rows = [row for text in texts for row in csv.DictReader(text.splitlines())]
    assert len(texts) == 4 and [row["commit"] for row in rows] == list(map(stored.hash, range(31)))


def test_the_overview_holds_every_finding_so_that_its_search_can_reach_them(stored):
    stored.measure_all([SLOW, SLOW, FAST, FAST])
    analysis = stored.analyse()
    analysis.findings[:] = analysis.findings * 120
    page = write_report(analysis, stored.folder / "site").read_text()
    assert page.count('<li class="finding ') == 120
