"""`crucible-timer compare`, `asv compare` and `asv continuous`."""

import functools
import inspect
import json
import shutil
import subprocess

import pytest

from crucible_timer.git import git
from tests.projects import ONE, TWO, Project
from tests.workflows.suites import BROKEN, MIXED, STOCK, run_json, verdicts

SIZE = "bench.track_size"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """By `asv continuous`. 4% is under asv's own factor, and over our least effect."""
    project = Project(tmp_path_factory.mktemp("measured") / "p", MIXED)
    base, head = project.commit(1e-3), project.commit(1.04e-3)
    return project, base, head, project.asv("continuous", base, head, "-m", "one", status=1)


@pytest.fixture
def copied(measured, tmp_path):
    return measured[0].copy_to(tmp_path / "p"), *measured[1:3]


def edit_results(project, change, suffix="", folder="one"):
    for path in list((project.results_dir / "one").glob("????????-*.json")):
        document = json.loads(path.read_text())
        change(document)
        target = project.results_dir / folder / f"{path.stem}{suffix}.json"
        target.parent.mkdir(exist_ok=True)
        target.write_text(json.dumps(document))


def test_continuous_judges_as_check_does_and_stores(measured):
    project, base, head, output = measured
    assert "2 slower" in output and "+4.0%" in output and "PERFORMANCE DECREASED" in output
    assert len(project.cases(base)[ONE].rounds) == len(project.cases(head)[ONE].rounds) == 8
    assert project.cases(head)[SIZE].value == 1.04e-3


def test_compare_needs_neither_torch_nor_asv(copied):
    project, base, head = copied
    project.write({f"../absent/{name}.py": "raise SystemExit(9)" for name in ("torch", "asv")})
    environ = {"PYTHONPATH": str(project.root.parent / "absent")}
    _, document, cases = run_json(
        project, "compare", "HEAD~", "HEAD", status=1, own_process=True, environ=environ
    )
    assert (document["base"], document["head"], document["paired"]) == (base, head, False)
    assert (cases[ONE]["verdict"], cases[TWO]["verdict"]) == ("slower", "slower")
    assert (cases[SIZE]["verdict"], cases[SIZE]["unit"]) == ("inconclusive", "widgets")
    _, _, cases = run_json(project, "compare", head, base, "-b", "time_")
    assert verdicts(cases) == {ONE: "faster", TWO: "faster"}


def test_a_reader_that_leaves_early_changes_neither_the_exit_code_nor_the_file(measured, tmp_path):
    project, _, head, _ = measured
    with project.start("crucible_timer", "compare", head, head, "--json", tmp_path / "v") as run:
        run.stdout.close()
    assert run.returncode == 0 and json.loads((tmp_path / "v").read_text())["cases"]


def test_compare_knows_a_lost_commit_by_its_results(copied):
    project, base, head = copied
    shutil.rmtree(project.root / ".git")
    _, document, _ = run_json(project, "compare", base[:8], head[:8], status=1)
    assert (document["base"], document["head"]) == (base, head)


def test_compare_is_never_green_without_results(copied):
    project, base, head = copied
    unmeasured = project.commit(3e-3)
    output, _, _ = run_json(project, "compare", base, unmeasured, status=3)
    assert "no stored results" in output
    run_json(project, "compare", base, head, "-b", "absent", status=3)
    assert "asv run" in project.crucible("compare", unmeasured, head, status=2)


def test_several_machines_need_choosing_and_each_environment_is_judged(copied):
    project, base, head = copied
    env_name = project.run_of(head).env_name
    edit_results(project, lambda document: document.update(env_name="other"), suffix="-other")
    _, _, cases = run_json(project, "compare", base, head, "-b", r"\(1\)$", status=1)
    assert verdicts(cases) == {f"{ONE} [{env_name}]": "slower", f"{ONE} [other]": "slower"}

    edit_results(project, lambda document: document["params"].update(machine="two"), folder="two")
    assert "--machine" in project.crucible("compare", base, head, status=2)
    assert "only from 'one', 'two'" in project.crucible(
        "compare", base, head, "--machine", "three", status=2
    )
    _, document, _ = run_json(project, "compare", base, head, "--machine", "two", status=1)
    assert document["machine"] == "two"


def test_stock_results_are_judged_by_their_direction_and_their_machine(copied):
    project, base, head = copied

    def store(value, **params):
        def change(document):
            if document["commit_hash"] == head:
                document["results"][SIZE][0] = [value]
                document["params"].update(params)

        edit_results(project, change)

    def verdict(status):
        _, _, cases = run_json(project, "compare", base, head, "-b", SIZE, status=status)
        return cases[SIZE]["verdict"], cases[SIZE]["reason"]

    store(0.5e-3)
    project.configure(plugins=[], crucible={"higher_is_better": ["size"]})
    assert verdict(1) == ("slower", "intervals_separate")
    store(0.5e-3, gpu="another")
    assert verdict(3) == ("incomparable", "gpu_changed")
    store(float("inf"))
    assert verdict(2) == ("failed", "head_invalid")


def test_asv_compare_shows_our_verdicts_and_keeps_its_factor_for_the_rest(measured):
    project, base, head, _ = measured
    output = project.asv("compare", base, head, "--sort", "name", "--factor", "1.5")
    assert output.index("kernel n=1") < output.index("kernel n=2") and "2 slower" in output
    assert [line[:3] for line in output.splitlines() if SIZE in line] == ["|  "]

    output = project.asv("compare", base, head, "--split", "--factor", "1.01")
    assert [line[:3] for line in output.splitlines() if SIZE in line] == ["| +"]
    assert output.count("Benchmarks that have got worse:") == 2

    assert "kernel n=1" in project.asv("compare", head, head)
    output = project.asv("compare", head, head, "--only-changed")
    assert "kernel n=1" not in output and "2 cases unchanged" in output


def test_continuous_prints_its_tables_when_cases_fail_and_cannot_judge_a_fix(project):
    project.write({"benchmarks/bench.py": MIXED})
    good, bad = project.commit(1e-3), project.commit(files=BROKEN)
    output = project.asv("continuous", "HEAD", status=2)
    assert "2 failed" in output and "no kernel today" in output
    assert [line[:3] for line in output.splitlines() if line.endswith("|") and SIZE in line] == [
        "| !"
    ]
    assert len(project.cases(good)[ONE].rounds) == 8
    assert "no result at the base for 3 cases" in project.asv("continuous", bad, good, status=3)


def test_continuous_minds_its_flags(copied):
    project, base, head = copied
    before = project.cases(head)[ONE]
    output = project.asv("continuous", base, head, "-m", "one", "-b", "time_", "--quick", status=3)
    assert "quick run" in output and project.cases(head)[ONE] == before

    flags = ["-m", "one", "-b", r"\(1\)", "-a", "rounds=10", "--append-samples"]
    output = project.asv("continuous", head, base, *flags)
    assert "1 faster" in output and "PERFORMANCE INCREASED" in output
    assert [len(project.cases(head)[name].rounds) for name in (ONE, TWO)] == [18, 8]
    assert "NOTHING WAS MEASURED" in project.asv("continuous", "HEAD", "-b", "absent", status=3)


def test_a_suite_with_no_clock_gets_asvs_own_tables(project):
    project.write({"benchmarks/bench.py": STOCK})
    project.commit(1.0)
    project.commit(2.0)
    git(project.root, "tag", "v2")
    for output in (project.asv("continuous", "v2", status=1), project.asv("compare", "v2~", "v2")):
        assert "| +" in output and "clock" not in output


def test_the_seams_in_asv_are_where_we_expect_them():
    from asv import util
    from asv.commands import make_argparser
    from asv.commands.run import Run

    from crucible_timer.asv_plugin.commands import compare, continuous

    table = inspect.signature(compare._stock_print_table).parameters
    assert list(table)[:3] == ["conf", "hash_1", "hash_2"]
    ours = {"resultset_1", "resultset_2", "machine", "env_names", "commit_names"}
    assert ours | set(continuous._TABLE_OPTIONS) <= table.keys()
    stock_run = Run.run
    while isinstance(stock_run, functools.partial):  # an earlier test has installed the plugin
        stock_run = stock_run.args[0]
    run = inspect.signature(stock_run).parameters
    assert {"range_spec", "bench", "_returns", *continuous._RUN_OPTIONS} <= run.keys()
    assert issubclass(util.ProcessError, subprocess.CalledProcessError)

    flags = vars(make_argparser()[0].parse_args(["continuous", "HEAD"]))
    handled = {"base", "branch", "bench", "config", "verbose", "func", "python"}  # it sets env_spec
    assert flags.keys() == handled | {*continuous._RUN_OPTIONS, *continuous._TABLE_OPTIONS}


def test_without_details_a_new_gpu_is_still_not_blamed_on_the_commit(copied):
    project, base, head = copied
    for details in project.results_dir.rglob("*.gz"):
        details.unlink()
    edit_results(project, lambda run: run["params"].update(gpu=f"GPU {run['commit_hash']}"))
    output = project.crucible("compare", base, head, "-b", "time_kernel", status=3)
    assert "different GPU models" in output
    assert "slower" not in output
