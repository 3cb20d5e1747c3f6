import json
import re
from dataclasses import replace

import pytest

from crucible_timer.errors import CrucibleError
from crucible_timer.git import git
from crucible_timer.sides.candidates import PatchError, commit_of
from tests.hangs import HANG, hangs_time_out
from tests.scripts.folders import STATED
from tests.workflows.suites import UNBUILDABLE, run_json

ONE_CASE = """
import random

clock = "host"
number = 1

def time_op(loops):
    import kern
    return loops * kern.SECONDS * random.SystemRandom().uniform(0.9999, 1.0001)
"""
SCRIPT = """
import crucible_timer, kern

crucible_timer.measure(lambda: kern.op({size}), samples=3)
"""


def as_patch(project, name, files):
    project.write(files)
    git(project.root, "add", "--all", "--", *files)
    (project.root / name).write_text(git(project.root, "diff", "--cached") + "\n")
    git(project.root, "reset", "--hard")
    return name


def kernel(code):
    return {"kern/__init__.py": f"{code}\n"}


def git_files(project):
    return {path for path in (project.root / ".git").rglob("*") if path.is_file()}


def on_a_gpu_of_4000_gb_per_s(project, side, cases):
    known = {"bytes_moved": 1e9, "limit_bytes_per_s": 4e12}
    return [replace(case, head=replace(case.head, **known)) for case in cases]


@pytest.fixture
def base(project):
    project.configure(crucible={"samples": 3})
    return project.commit(1e-3, {"benchmarks/bench.py": ONE_CASE})


def test_each_kind_of_candidate_is_ordered_and_a_broken_one_costs_only_itself(
    project, base, monkeypatch
):
    monkeypatch.setattr("crucible_timer.workflows.rank.with_limit", on_a_gpu_of_4000_gb_per_s)
    git(project.root, "switch", "-c", "branch")
    project.commit(0.97e-3)
    git(project.root, "switch", "main")
    names = [
        as_patch(project, "crash.patch", kernel("import os; os.abort()")),
        as_patch(project, "slow.patch", kernel("SECONDS = 1.1e-3")),
        "branch",
        as_patch(project, "unbuilt.patch", UNBUILDABLE),
        "folder",
        "stale.patch",
    ]
    project.write({"folder/kern/__init__.py": "SECONDS = 0.94e-3\n"})
    project.write({"stale.patch": (project.root / "slow.patch").read_text().replace("-SEC", "-X")})
    before = git_files(project)
    output, document, cases = run_json(project, "rank", *names, "--markdown", "-")
    assert "| 2 | -3.0% (" in output and "`folder` wins" in output
    assert git_files(project) == before
    assert (document["head"], document["working_tree"]) == (base, True)
    assert document["base"] == base and document["winner"] == "folder"
    ranked = {one["name"]: one for one in document["candidates"]}
    assert list(ranked)[:3] == ["folder", "branch", "slow.patch"]
    assert [one["place"] for one in ranked.values()] == [1, 2, None, None, None, None]
    assert [name for name in ranked if ranked[name]["is_remeasured"]] == ["folder"]
    assert [name for name in ranked if ranked[name]["is_eligible"]] == ["folder", "branch"]
    low, high = ranked["branch"]["ratio_ci"]
    assert 0.96 < low < high < 0.98
    assert ranked["folder"]["cases"] == list(cases.values())
    assert "folder wins, of 6 candidates: -6.0%" in output
    whys = {"slow": "slower", "crash": "SIGABRT", "unbuilt": "build", "stale": "does not apply"}
    for name, why in whys.items():
        assert why in ranked[f"{name}.patch"]["why_not"]
    assert output.count("- not eligible: ") == len(whys)
    assert re.search(r"folder +1 faster, 1,06\d GB/s, 27% of the limit", output)
    assert re.search(r"branch +1 faster, 1,03\d GB/s, 26% of the limit", output)


@hangs_time_out
def test_equal_candidates_tie_beside_one_that_hangs(project, base):
    hang = kernel(f"def __getattr__(name):\n    name == 'SECONDS' and {HANG}")
    names = [as_patch(project, f"{n}.patch", kernel(f"SECONDS = 9e-4  # {n}")) for n in "ab"]
    project.commit(files={".gitignore": ".asv/\n__pycache__/\n*.patch\n"})
    names.insert(0, as_patch(project, "hang.patch", hang))
    output, document, _ = run_json(project, "rank", *names, environ={"CRUCIBLE_WORKERS": "4"})
    assert [one["place"] for one in document["candidates"]] == [1, 1, None]
    assert "timed out" in document["candidates"][2]["why_not"]
    assert document["winner"] is None and "a tie between" in output


def test_no_eligible_candidate_fails_and_less_work_or_another_answer_does_not_win(project):
    op = "from stated import spend\ndef op(size):\n    spend(size / {})\n    return {}"
    project.write({"stated.py": STATED})
    project.commit(files={"bench.py": SCRIPT.format(size=8)} | kernel(op.format(1, 1.0)))
    wrong = as_patch(project, "wrong.patch", kernel(op.format(4, 2.0)))
    less = {"bench.py": SCRIPT.format(size=1)} | kernel(op.format(0.2, 1.0))
    names = [wrong, as_patch(project, "less.patch", less)]
    project.configure(crucible={"samples": 3, "max_rounds": 8})
    output, document, _ = run_json(project, "rank", *names, "--script", "bench.py", status=1)
    whys = {one["name"]: one["why_not"] for one in document["candidates"]}
    assert "the answer changed" in whys["wrong.patch"], json.dumps(whys)
    assert not any(one["is_eligible"] for one in document["candidates"])
    assert document["candidates"][1]["ratio"] == pytest.approx(5, rel=0.01)  # by the base's script
    assert "none of 2 candidates is eligible" in output


def test_a_whole_copy_may_lack_a_file_and_other_folders_are_laid_over_the_project(project, base):
    root, head = project.root, project.commit(files={"kern/old.py": ""})
    copy, part = root.parent / "copy", root.parent / "part"
    git(root, "worktree", "add", "--detach", str(copy))
    (copy / "kern/old.py").rename(copy / "kern/new.py")
    (part / "kern").mkdir(parents=True)
    (part / "kern/old.py").write_text("EDITED = 1")

    def changes(folder):
        commit = commit_of(root, folder.name, folder, [head])
        return git(root, "diff-tree", "-r", "--name-status", head, commit).split()

    assert changes(copy) == ["A", "kern/new.py", "D", "kern/old.py"]
    assert changes(part) == ["M", "kern/old.py"]
    with pytest.raises(CrucibleError, match="none of the project's files"):
        changes(part / "kern")


def test_a_name_that_is_no_one_candidate_is_refused(project, base):
    root = project.root
    git(root, "branch", "kern")
    with pytest.raises(CrucibleError, match="both a revision and a path"):
        commit_of(root, "kern", root / "kern", [base])
    with pytest.raises(PatchError, match="No valid patches"):
        commit_of(root, "asv.conf.json", root / "asv.conf.json", [base])
    assert "no file, folder or revision" in project.crucible("rank", "main", "typo.patch", status=2)


@pytest.mark.parametrize("name", ["bench.py", "warps-2"])
def test_a_flag_whose_file_was_forgotten_does_not_take_a_script_or_a_patch(project, name):
    project.commit(files={name: "diff --git a/a b/a\n"})
    for flag in ("--json", "--markdown"):
        assert "would overwrite" in project.crucible("rank", flag, name, "main", status=2)
    assert (project.root / name).read_text() == "diff --git a/a b/a\n"
