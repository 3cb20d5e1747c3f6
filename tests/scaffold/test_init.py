import json
import shlex
from types import SimpleNamespace

import json5
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from crucible_timer.config import PLUGIN, load_config
from crucible_timer.git import git
from crucible_timer.scaffold import ci
from crucible_timer.scaffold.config_edit import add_to_list
from tests.comments.samples import run_cli
from tests.projects import PYPROJECT, Project

SUITE = "def time_sum():\n    sum(range(9))\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    root = tmp_path / "my répo"
    root.mkdir()
    git(root, "init", "--initial-branch=trunk")
    monkeypatch.chdir(root)
    # Project's own constructor would write the very files that init is to write.
    project = Project.__new__(Project)
    project.root = root
    return project


def init(*args):
    outcome = run_cli("init", *args)
    assert outcome.status == 0, outcome.err
    return outcome.out


def files(repo):
    paths = (path for path in repo.root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(repo.root).as_posix(): path.read_bytes() for path in paths}


def test_the_printed_command_measures_the_example_with_the_users_kernel(repo):
    script = "raise SystemExit('a script, which asv must not import')"
    repo.commit(files={"kern.py": "from torch import softmax", "benchmarks/run.py": script})
    repo.commit()
    program, *args = shlex.split(init().splitlines()[-1])
    example = repo.root / "asv-benchmarks" / "example.py"
    text = example.read_text().replace("from torch import softmax\n", "\n")
    example.write_text(text.replace("#     from kern", "from kern"))
    config = repo.root / "asv.conf.json"
    assert load_config(config).settings.fail_on == ("all",)
    brief = {"max_rounds": 8, "samples": 3, "min_effect": 0.9, "margin": 0.95}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"crucible": brief}))

    repo.crucible(*args, "--json", "../verdicts.json")

    assert program == "crucible-timer"
    cases = json.loads((repo.root.parent / "verdicts.json").read_text())["cases"]
    assert [case["head"]["value"] > 0 for case in cases] == [True, True]
    untracked = git(repo.root, "status", "--porcelain").split()[1::2]
    assert untracked == [".gitignore", "asv-benchmarks/", "asv.conf.json"]


@pytest.mark.parametrize(
    ("layout", "project", "subdir", "module"),
    [
        ({"pyproject.toml": PYPROJECT, "aaa/x.py": "", "kern/x.py": ""}, "kern", None, "kern"),
        ({"setup.py": "setup(name='a-b')", "src/ab/__init__.py": ""}, "a-b", None, "ab"),
        ({"python/pyproject.toml": PYPROJECT, "python/kern/x.py": ""}, "kern", "python", "kern"),
        ({"pyproject.toml": "[tool.ruff]", "tests/a.py": "", "ops.py": ""}, "my répo", None, "ops"),
        ({"extra/setup.py": "", "ops/x.py": ""}, "my répo", None, "ops"),
        ({"README": ""}, "my répo", None, "your_package"),
    ],
)
def test_the_package_is_found(repo, layout, project, subdir, module):
    repo.commit(files=layout)
    assert init().endswith("crucible-timer check HEAD HEAD\n")
    config = load_config()
    config.require_plugin()
    assert (config.asv["project"], config.asv.get("repo_subdir")) == (project, subdir)
    assert f"from {module} import" in (repo.root / "benchmarks" / "example.py").read_text()


BENCH = "from triton.testing import do_bench as timed\n"
PROGRAMS = {
    "benchmarks/plain.py": BENCH + "ms = timed(abs)",
    "benchmarks/a report.py": "import triton\n@triton.testing.perf_report([])\ndef f(): 0\nf.run()",
    "benchmarks/timer.py": "import torch.utils.benchmark as b\nb.Timer('1').timeit(1)",
    "benchmarks/other.py": "from flashinfer.testing import bench_gpu_time\nbench_gpu_time(abs)",
    "benchmarks/lent.py": "from utils import us\nif __name__ == '__main__': us(abs)",
    "perf/far.py": "from benchmarks.utils import ms\nprint(ms(abs))",
    "tests/test_helper.py": BENCH + "def test_it(): timed(abs)",
    "tests/test_speed.py": "def test_it(benchmark): benchmark(abs, 1)",
}
NO_PROGRAMS = {
    "perf/lists.py": "from benchmarks.utils import ALL\nif __name__ == '__main__': us(ALL)",
    "benchmarks/utils.py": BENCH + "def us(f): return timed(f)\ndef ms(f): us(f)\nALL = [us]",
    "benchmarks/plot.py": "# do_bench(f)\nfrom timeit import Timer\nTimer().timeit()",
    "benchmarks/old.py": "print do_bench(f)",
    "kern/tune.py": BENCH + "from . import x\nif __name__ == '__main__': timed(x)",
    "tests/test_other.py": "def test_benchmark_names(): pass",
    "third_party/theirs/bench.py": BENCH + "timed(abs)",
}


def test_scripts_and_tests_that_time_are_listed_in_place_of_an_example(repo):
    repo.commit(files=PROGRAMS | NO_PROGRAMS)
    assert "benchmarks/lent.py" in init()
    settings = load_config().settings
    listed = [path for text in settings.scripts + settings.pytest for path in shlex.split(text)]
    assert sorted(listed) == sorted(PROGRAMS)
    assert settings.pytest == ("tests/test_helper.py", "tests/test_speed.py")
    assert files(repo).keys() - PROGRAMS - NO_PROGRAMS.keys() == {".gitignore", "asv.conf.json"}
    assert init().startswith("Nothing was missing.")


def test_an_asv_project_is_told_of_its_scripts_and_does_not_gain_them(repo):
    repo.commit(files={"asv.conf.json": "{}", "benchmarks/b.py": SUITE, "s.py": BENCH + "timed(1)"})
    assert "These call a timing helper: s.py" in init()
    assert load_config().settings.scripts == ()


def test_from_a_subfolder_on_a_side_branch_it_sets_up_the_root(repo, monkeypatch):
    repo.commit(files={"kern/x.py": ""})
    git(repo.root, "checkout", "-b", "side")
    git(repo.root, "remote", "add", "origin", "https://me:secret@github.com/acme/kern.git")
    monkeypatch.chdir(repo.root / "kern")
    init()
    config = json.loads((repo.root / "asv.conf.json").read_text())
    assert config["branches"] == ["trunk"]
    assert config["show_commit_url"] == "https://github.com/acme/kern/commit/"


def test_a_repository_without_commits_is_told_to_commit(repo):
    assert "Make a first commit" in init()


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_a_second_run_changes_nothing(repo, forge):
    repo.commit()
    init("--ci", forge)
    for name in files(repo):
        with (repo.root / name).open("a") as file:
            file.write("// mine\n" if name.endswith(".json") else "# mine\n")
    before = files(repo)
    assert init("--ci", forge).startswith("Nothing was missing.")
    assert files(repo) == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_asv_project_gets_only_what_it_lacks(repo, encoding):
    lines = [
        "// größe {",
        "{ // top",
        '  /* "plugins": [], */',
        '  "version": 1, "repo": "..", "branches": ["trunk"],',
        '  "environment_type": "conda", // ours',
        "}",
    ]
    repo.commit(files={"perf/benchmarks/sums.py": SUITE})
    (repo.root / ".gitignore").write_bytes(b"caf\xe9\r\n__pycache__/\r\nhtml")
    (repo.root / "perf" / "asv.conf.json").write_bytes("\r\n".join(lines).encode(encoding))

    printed = init()

    lines.insert(2, f'  "plugins": ["{PLUGIN}"],')
    assert files(repo) == {
        ".gitignore": b"caf\xe9\r\n__pycache__/\r\nhtml\r\n/perf/env/\r\n",
        "perf/asv.conf.json": "\r\n".join(lines).encode(encoding),
        "perf/benchmarks/sums.py": SUITE.encode(),
    }
    assert '"overlay"' in printed
    assert printed.endswith(" --config perf/asv.conf.json\n")


def test_an_empty_config_is_completed_and_stays_plain_json(repo):
    repo.commit(files={"asv.conf.json": "{}"})
    init()
    assert json.loads((repo.root / "asv.conf.json").read_text()) == {
        "version": 1,
        "repo": ".",
        "branches": ["trunk"],
        "environment_type": "overlay",
        "plugins": [PLUGIN],
    }


ENTRIES = [
    *["plugins: []", "'plugins': null", '"plugins": ["a", /* ] */]', '"plugins": [\n "a"\n]'],
    *['"matrix": {"plugins": ["x"]}', '"url": "http://a/*"', '"q": "\\"plugins\\": ["', "n: -1.5"],
]
GAPS = ["", " ", "\n  ", "\r\n\t", ' // "plugins": [\n', "/* } ' */"]


@given(st.lists(st.sampled_from(ENTRIES), max_size=4), st.sampled_from(GAPS), st.booleans())
def test_an_edit_changes_one_key_and_keeps_the_rest_of_the_text(entries, gap, trailing_comma):
    comma = "," if trailing_comma and entries else ""
    text = f"{gap}{{{gap}{f',{gap}'.join(entries)}{comma}{gap}}}"
    before = json5.loads(text)
    edited = add_to_list(text, "plugins", "new")
    assert json5.loads(edited) == {**before, "plugins": ["new", *(before.get("plugins") or [])]}
    remaining = iter(edited)
    assert all(character in remaining for character in text.replace("null", ""))


@pytest.mark.parametrize("forge", ["github", "gitlab"])
@pytest.mark.parametrize("flags", [[], ["--pages"]])
def test_pages_is_a_choice_and_comes_with_a_warning(repo, forge, flags):
    assert ("Pages may be public" in init("--ci", forge, *flags)) == bool(flags)
    assert any(b"pages:" in text for text in files(repo).values()) == bool(flags)
    assert "--pages changed nothing" in init("--ci", forge, "--pages")


@pytest.mark.parametrize(
    ("env_dir", "kept"), [("envs", "envs"), (".", ".asv/env"), ("../envs", ".asv/env")]
)
def test_the_jobs_never_empty_a_folder_that_holds_more_than_builds(repo, env_dir, kept):
    repo.write({"asv.conf.json": json.dumps({"env_dir": env_dir})})
    init("--ci", "github")
    workflow = yaml.safe_load(files(repo)[".github/workflows/crucible-check.yml"])
    assert workflow["env"]["ENV_DIR"] == kept


def test_an_existing_gitlab_pipeline_is_left_alone(repo):
    repo.commit(files={".gitlab-ci.yml": "stages: [test]\n"})
    assert "- local: .gitlab/crucible-timer.yml" in init("--ci", "gitlab")
    assert files(repo)[".gitlab-ci.yml"] == b"stages: [test]\n"


@pytest.mark.parametrize(
    ("given_url", "source"),
    [
        ("https://forge.invalid/a/b@v1", "git+https://forge.invalid/a/b@v1"),
        ("git+https://forge.invalid/a/b", "git+https://forge.invalid/a/b"),
        ("git@forge.invalid:a/b.git", "git+ssh://git@forge.invalid/a/b.git"),
    ],
)
def test_ci_installs_from_the_given_url(repo, given_url, source):
    printed = init("--ci", "github", "--install-from", given_url)
    assert ("The comment job cannot install" in printed) == ("ssh" in source)
    assert "if that is private, put a token" in printed.lower()
    workflows = [yaml.safe_load(data) for name, data in files(repo).items() if ".github" in name]
    assert [workflow["env"]["CRUCIBLE_TIMER_SOURCE"] for workflow in workflows] == [source] * 3


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://forge.invalid/a", "git+https://forge.invalid/a@abc"),
        ("https://token@forge.invalid/a", ""),
        ("file:///home/me/a", ""),
    ],
)
def test_the_default_source_is_where_this_copy_came_from(monkeypatch, url, source):
    record = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    installed = SimpleNamespace(read_text={"direct_url.json": record}.get)
    monkeypatch.setattr(ci.metadata, "distribution", {"crucible-timer": installed}.get)
    assert ci.pip_source(None) == source


@pytest.mark.parametrize(
    ("layout", "args", "cause"),
    [
        ({"asv.conf.json": "{oops"}, [], "syntax error"),
        ({"pyproject.toml": "[oops"}, [], "pyproject.toml: syntax error"),
        ({"a/asv.conf.json": "{}", "b/asv.conf.json": "{}"}, [], "run init in the folder"),
        ({"asv.conf.json": '{"results_dir": "../r"}'}, ["--ci", "github"], "within the repository"),
        ({}, ["--ci", "github", "--install-from", "crucible-timer"], "must be a git URL"),
        ({}, ["--ci", "gitlab", "--install-from", "https://a:b@forge.invalid/c"], "credentials"),
        ({}, ["--install-from", "https://forge.invalid/c"], "add --ci"),
        ({}, ["--pages"], "add --ci"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(repo, layout, args, cause):
    repo.write(layout)
    outcome = run_cli("init", *args)
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert files(repo) == {name: text.encode() for name, text in layout.items()}


def test_outside_a_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "git init" in run_cli("init").err


@pytest.mark.parametrize(("search", "warns"), [("", True), ("exclude=['benchmarks']", False)])
def test_packaging_that_would_ship_the_benchmarks_is_pointed_out(repo, search, warns):
    repo.write({"setup.py": f"setup(name='kern', packages=find_packages({search}))"})
    assert ("exclude benchmarks there" in init()) == warns
