"""Whatever a file holds, the report is written or a `CrucibleError` names the file."""

import gzip
import json
import math
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json
from crucible_timer.report import analyse, write_report
from crucible_timer.report.setup import ReportSetup
from crucible_timer.store.runs import read_run
from tests.report.histories import Stored

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1" / "smallest"
FILES = sorted(path.relative_to(FORMAT_1) for path in FORMAT_1.rglob("*.json*"))
ODD = [None, True, 0, -1, 10**400, 1e-320, math.nan, math.inf, "", "<\ud800", [], [[]], {}, {"": 1}]


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


def replaced(node, path, value):
    if not path:
        return value
    copy = node.copy()
    copy[path[0]] = replaced(node[path[0]], path[1:], value)
    return copy


def damage(folder, file, data):
    """Beside a sound run, so that there is always a history to analyse."""
    results = shutil.copytree(FORMAT_1, folder / "results", dirs_exist_ok=True)
    sound = (FORMAT_1 / "box" / "0a1b2c3d-overlay.json").read_text().replace("0a1b", "ffff")
    (results / "box" / "sound.json").write_text(sound)
    (results / file).write_bytes(data)
    analysis = analyse(ReportSetup(results, repo=folder / "none"))
    assert all(problem.startswith(str(results / file)) for problem in analysis.history.problems)
    assert analysis.cases_with_value >= 1
    return analysis


def with_odd_value(file, place, value):
    text = json.dumps(replaced(read_json(FORMAT_1 / file), place, value)).encode()
    return gzip.compress(text) if file.suffix == ".gz" else text


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
@given(data=st.data())
def test_any_value_anywhere(tmp_path_factory, file, data):
    place = data.draw(st.sampled_from(list(places(read_json(FORMAT_1 / file)))))
    folder = tmp_path_factory.getbasetemp() / "odd"
    analysis = damage(folder, file, with_odd_value(file, place, data.draw(st.sampled_from(ODD))))
    if not analysis.history.problems and data.draw(st.integers(0, 5)) == 5:  # writing takes long
        assert write_report(analysis, folder / "site").exists()


@given(st.sampled_from(FILES), st.integers(0, 800), st.binary(max_size=4), st.booleans())
def test_bytes_overwritten_or_cut_off(tmp_path_factory, file, at, junk, is_cut):
    data = (FORMAT_1 / file).read_bytes()
    rest = b"" if is_cut else data[at + len(junk) :]
    damage(tmp_path_factory.getbasetemp() / "cut", file, data[:at] + junk + rest)


def test_what_is_past_a_limit_is_refused(tmp_path):
    path = Stored(tmp_path).write(0, {"a.time_a": [None, [list(range(100))] * 9]})
    with pytest.raises(CrucibleError, match="limit of 100,000 cases"):
        read_run(path)
    path.write_text("[" * 1_000_000)
    with pytest.raises(CrucibleError, match="nested too deeply"):
        read_run(path)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b" " * 2**21))
    with pytest.raises(CrucibleError, match="limit of 1 MiB"):
        read_json(tmp_path / "a.gz", max_bytes=2**20)
