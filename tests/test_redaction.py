"""Secrets stay out of all that is stored, printed or posted, and kernels' parameters stay in."""

import gzip

import pytest

from crucible_timer import redaction
from crucible_timer.processes import Output
from crucible_timer.redaction import redact, redact_arguments, redact_axes
from tests.projects import Project
from tests.scripts.folders import FEW_ROUNDS, Folder, listed

SECRET = "opensesame"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())


@pytest.mark.parametrize(
    "text",
    [
        "op(num_tokens=4096, tokens=4096, token=4096, key='float16', max_token_len=8192)",
        "op(token_dtype='bfloat16', per_token='symmetric', eos_token='<|endoftext|>')",
        "op(cache_key='9f86d081884c7d65', key_layout='row_major', passes='forward')",
        "bench.py --num-tokens 4096 --per-token symmetric --token 128 --token-file tokens.txt",
        "op('hf_llama3_8b_decoder_layer_forward', 'mask-causal-with-sliding-window-4096')",
        "ssh://git@host/repo, https://host:8080/a@b, KeyError: 'softmax'",
    ],
)
def test_ordinary_parameters_are_left_alone(text, monkeypatch):
    for name in ("SORT_KEY", "TOKENIZER", "HF_TOKEN_PATH", "TOKEN_DTYPE"):
        monkeypatch.setenv(name, "float16")
    monkeypatch.setenv("MAX_TOKEN", "4096")
    assert redact(text) == text
    assert redact_arguments(text.split()) == text.split()


@pytest.mark.parametrize(
    "form",
    [
        *("Config(token='%s')", '{"apiKey": "%s"}', "run --hf-token %s -n 4", "DB_PASSWORD=%s"),
        *("https://me:%s@host/x", "https://host/x?a=1&access_token=%s&b=2"),
    ],
)
def test_a_secret_is_known_by_its_name(form):
    hidden = redact(form % SECRET)
    assert SECRET not in hidden and "***" in hidden and len(hidden) >= len(form) - 3


def test_a_secret_is_known_by_its_variable_or_its_form(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    monkeypatch.setenv("OPENAI_KEY", generated := "a1" * 10)
    assert redact(f"{SECRET}, {generated}, ghp_{'Ab1' * 12}.") == "***, ***, ***."


@pytest.mark.parametrize("name", ["DB_PASS", "MYSQL_PWD", "GH_PAT"])
def test_a_short_password_is_known_by_the_end_of_its_variable(monkeypatch, name):
    monkeypatch.setenv(name, "swordfish")
    monkeypatch.setenv("BENCH_PASS", "backward")
    assert redact("op('swordfish', 'backward')") == "op('***', 'backward')"


def test_hidden_values_of_an_axis_stay_distinct():
    axes = redact_axes(["token", "n"], [["'one'", "'two'", "None"], ["1"]])
    assert axes == [["'***' (0)", "'***' (1)", "None"], ["1"]]


def test_the_cut_of_long_output_leaves_no_part_of_a_secret(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    output = Output()
    with output.file:
        output.file.write(f"{SECRET} {'x' * 7_993}".encode())
        assert output.take().startswith("*** x")


def test_a_scripts_names_and_errors_hold_no_secret(tmp_path):
    script = """
    import dataclasses
    from crucible_timer import measure

    @dataclasses.dataclass
    class Config:
        num_tokens: int
        login: str = dataclasses.field(repr=False)

    def run(config, token, key):
        measure(len)

    def looped():
        for word in ["first-one"]:
            run(Config(4096, "second-one"), word, "float16")
        for api_key in ["third-one"]:
            measure(abs)

    def fail(password):
        raise ValueError(f"refused {password}")

    looped()
    fail("fourth" + "-one")
    """
    names, _, why = listed(tmp_path, script)
    assert len(names) == 2 and "-one" not in str(names)
    assert "num_tokens=4096" in str(names) and "key='float16'" in str(names)
    assert why.startswith("ValueError: refused ***\n")


SCRIPT = """
import os, sys
from crucible_timer import measure

def run(login):
    measure(lambda: None, clock="host")

run(os.environ["HUB_TOKEN"])
print("logging in with", os.environ["HUB_TOKEN"], *sys.argv[2:], flush=True)
os._exit(1)
"""
TEST = """
import pytest

@pytest.mark.parametrize("token, other", [("opensesame-3", 1), ("opensesame-4", object())])
def test_it(benchmark, token, other):
    benchmark(lambda: None)
"""


def test_a_check_and_its_comment_hold_no_secret(tmp_path, one_plugin):
    folder, path = Folder(tmp_path / "repo"), tmp_path / "verdicts.json"
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": SCRIPT, "test_it.py": TEST})
    programs = "--script", f"bench.py --token {SECRET}-1", "--pytest", "test_it.py"
    flags = "--head-env", f"API_KEY={SECRET}-5", "--json", path
    said = folder.crucible(
        "check", *programs, *flags, environ={"HUB_TOKEN": f"{SECRET}-2"}, status=2
    )
    comment = folder.crucible("comment", path, "--dry-run")
    assert SECRET not in said + path.read_text() + comment
    assert "logging in with *** ***" in said and "test_it('***', 1)" in path.read_text()


SUITE = """
import os

class Odd:
    def __repr__(self): return "odd\\x1b[2J"

params, param_names = ([os.environ["GIVEN"]], [Odd()]), ["token", "odd"]

def time_ours(token, odd): raise ValueError(f"\\x1b]0;title\\x07 {token}")
time_ours.clock = "host"
def track_stock(token, odd): raise ValueError(f"\\x1b[2J {os.environ['HUB_TOKEN']}")
"""


def test_asv_prints_no_secret_and_no_escape_and_stores_no_secret(tmp_path):
    project = Project(tmp_path, SUITE)
    project.commit(1e-3)
    environ = {"GIVEN": f"{SECRET}-1", "HUB_TOKEN": f"{SECRET}-2"}
    said = project.asv("run", "--quick", "--show-stderr", environ=environ, status=2)
    assert "odd\\x1b[2J" in said and "title\\x07 ***" in said and "\\x1b[2J ***" in said
    assert "\x1b" not in said and SECRET not in said

    project.asv("run", "-a", "rounds=1", environ=environ, status=2)
    files = list(project.results_dir.rglob("*.json*"))
    stored = [(gzip.open if f.suffix == ".gz" else open)(f, "rb").read() for f in files]
    assert b"title" in b"".join(stored) and SECRET.encode() not in b"".join(stored)
