import codecs
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.config import MAX_CONFIG_BYTES, Settings, load_config, parse_settings
from crucible_timer.errors import CrucibleError
from tests.projects import ONE, Project

CLEAN = """{
  // a comment, with an accent: é
  "version": 1, "project": "prójekt", /* and another */
  "crucible": {"rounds": 12, "accepted": [{"commit": "ABCDEF12", "reason": "naïve",},],},
}
"""
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=6,
)


def load(tmp_path, data):
    path = tmp_path / "asv.conf.json"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_config(path)


@pytest.mark.parametrize(
    "data",
    [codecs.BOM_UTF8 + CLEAN.encode(), CLEAN.replace("\n", "\r\n"), CLEAN.encode("utf-16")],
    ids=["bom", "crlf", "utf-16"],
)
def test_however_it_was_saved(tmp_path, data):
    config = load(tmp_path, data)
    assert config == load(tmp_path, CLEAN)
    assert (config.asv["project"], config.settings.rounds) == ("prójekt", 12)
    assert config.settings.accepted[0].commit == "abcdef12"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": 1\n"b": 2}', "syntax error, line 3"),
        ("[]", "must hold one JSON object"),
        ('{"crucible": {"round": 8}}', "unknown key 'round'; did you mean rounds?"),
        ('{"crucible": {"rounds": "8"}}', "rounds is '8', but must be a whole number from 1 to"),
        ('{"crucible": {"rounds": true}}', "rounds is True"),
        ('{"crucible": {"min_effect": 2}}', "such as 0.02 for 2%"),
        (
            '{"crucible": {"clock": "gpu"}}',
            "must be one of 'cuda', 'cupti', 'first_call', 'host', 'auto'",
        ),
        ('{"crucible": {"higher_is_better": ["("]}}', "is no regular expression"),
        ('{"crucible": {"accepted": [{"commit": "abcdef12"}]}}', "needs a reason"),
        ('{"crucible": []}', '"crucible" must be an object'),
        ('{"plugins": ".crucible_timer.asv_plugin"}', "must be a list"),
        ('{"pythons": [3.11]}', 'an entry of "pythons" is 3.11, but must be text, in quotes'),
        ('{"matrix": {"req": 5}}', '"req" in "matrix" is 5'),
        ('{"crucibel": {}}', 'did you mean "crucible"?'),
        ('{"version": 7}', "must be 1"),
        ("[" * 5000, "nested too deeply"),
        (" " * (MAX_CONFIG_BYTES + 1), "larger than the limit"),
        (b'{"project": "\xe9"}', "save it as UTF-8"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(CrucibleError) as caught:
        load(tmp_path, text)
    assert message in str(caught.value)
    assert "asv.conf.json" in str(caught.value)


def test_an_escaped_emoji_is_one_character(tmp_path):
    assert load(tmp_path, json.dumps({"project": "k🚀"})).asv["project"] == "k🚀"


def test_the_plugin_s_missing_dot_is_named(tmp_path):
    config = load(tmp_path, '{"plugins": ["crucible_timer.asv_plugin"]}')
    with pytest.raises(CrucibleError, match="leading dot"):
        config.require_plugin()


@given(st.dictionaries(st.sampled_from(list(vars(Settings()))), JSON_VALUES, max_size=2))
def test_any_section_is_accepted_with_sound_values_or_refused_by_name(section):
    with contextlib.suppress(CrucibleError):
        settings = parse_settings(section, "file")
        assert settings.rounds >= 1
        assert 0 <= settings.min_effect < 1


@given(st.integers(0, len(CLEAN)), st.integers(0, 20), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, at, cut, junk):
    data = CLEAN.encode()
    try:
        config = load(tmp_path_factory.mktemp("damaged"), data[:at] + junk + data[at + cut :])
    except CrucibleError as error:
        assert "asv.conf.json" in str(error)
    else:
        assert config.settings.rounds >= 1


def test_asv_run_refuses_a_misspelt_key(tmp_path):
    project = Project(tmp_path, crucible={"sampels": 3})
    project.commit(1e-3)
    output = project.asv("run", status=1)
    assert "did you mean samples?" in output
    assert "Traceback" not in output


def test_asv_run_with_windows_files_in_the_c_locale(tmp_path):
    project = Project(tmp_path / "a földer", crucible={"rounds": 1})
    commit = project.commit(1e-6, subject="Ünïcode")
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    project.asv("run", environ=plain)
    for path in (project.root / "asv.conf.json", *project.results_dir.rglob("*.json")):
        text = json.dumps(json.loads(path.read_text()), indent=1).replace("\n", "\r\n")
        path.write_bytes(codecs.BOM_UTF8 + text.encode())
    project.asv("run", "--append-samples", environ=plain)
    assert len(project.cases(commit)[ONE].rounds) == 2


def test_a_broken_pyproject_in_the_working_tree_is_named(tmp_path):
    project = Project(tmp_path)
    project.commit(1e-3)
    project.write({"pyproject.toml": "[project"})
    assert "pyproject.toml is not valid" in project.asv("run", status=1)
