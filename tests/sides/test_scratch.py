"""A worker changes none of the user's files, and runs no binary that another has left."""

import shutil
import subprocess

import pytest

from tests.scripts.folders import FEW_ROUNDS, Folder, listed
from tests.workflows.suites import run_json

PROTECTED = """
import os, pathlib, shutil, subprocess, sys
from crucible_timer.sides.isolation.redirects import protect_users_files
mine, copy = root.parent / "my files", root.parent / "copy"
protect_users_files(copy)
"""
WRITES = """
old, text = mine / "old.csv", lambda name: (mine / name).read_text()
old.write_text("w"); assert text("old.csv") == "w"
with open(mine / "log", "a") as file: file.write("+")
assert text("log") == "real+"
(copy / "link").write_text("through"); assert text("linked") == "through"
assert (copy / "folder/kept").read_text() == "real"
(copy / "folder/new").write_text("n"); assert text("data/new") == "n"
os.symlink(mine / "target", mine / "ours"); (mine / "ours").write_text("t")
assert text("target") == "t"
os.link(mine / "hard", copy / "hard"); (copy / "hard").write_text("h")
(mine / "a/b").mkdir(parents=True); os.chdir(mine / "a/b"); open("c", "x").close()
os.chdir(mine); open("relative", "w").close(); os.chdir(copy)
(mine / "removed").unlink(); assert not (mine / "removed").exists()
(mine / "moved").rename(mine / "a/moved"); assert text("a/moved") == "real"
(copy / "draft").write_text("d"); os.replace(copy / "draft", mine / "replaced")
assert text("replaced") == "d"
(mine / "data").rename(mine / "renamed")
assert sorted(os.listdir(mine / "renamed")) == ["kept", "new"]
shutil.copytree(mine / "tree", mine / "a/tree"); shutil.rmtree(mine / "tree")
(mine / "tree").mkdir(); assert not os.listdir(mine / "tree")
found = sorted(str(one.relative_to(mine / "a")) for one in (mine / "a").rglob("*"))
assert found == ["b", "b/c", "moved", "tree", "tree/in", "tree/in/leaf"], found
assert {"removed", "moved", "data"}.isdisjoint(os.listdir(mine))
os.chmod(mine / "hard", 0o600); os.truncate(mine / "cut", 1); assert text("cut") == "r"
subprocess.run([sys.executable], input=b"open('bypython', 'a').write('+')", cwd=mine)
assert text("bypython") == "real+"
os.system(f"echo shell >> '{mine}/byshell'"); assert text("byshell") == "realshell\\n"
subprocess.run(["cp", old, mine / "bycp"], check=True); assert text("bycp") == "w"
subprocess.run(["rm", "-r", mine / "byrm"], check=True); assert not (mine / "byrm").exists()
os.system(f"cd '{mine}/bycd' && echo cd > file"); assert text("bycd/file") == "cd\\n"
subprocess.run("echo x > link", shell=True, cwd=copy); assert text("linked") == "x\\n"
os.symlink(mine / "other", mine / "a/link"); (mine / "a/link/file").write_text("l")
assert text("other/file") == "l"
for failing in (lambda: open(mine / "hard", "x"), lambda: os.rename(mine / "no", mine / "stays")):
    try: failing()
    except (FileExistsError, FileNotFoundError): continue
    raise AssertionError
assert text("stays") == "real"
import pickle; assert pickle.loads(pickle.dumps([open, os.remove])) == [open, os.remove]
(mine / "made.py").write_text("X = 5"); sys.path.append(str(mine)); import made
import sqlite3; sqlite3.connect(mine / "db").execute("create table t(x)")
assert (mine / "db").exists()
(cache := pathlib.Path.home() / ".cache/set").mkdir(parents=True)
(cache / "data").write_text("kept")
print("done")
"""
LIBRARIES = """
import numpy, torch
from matplotlib.figure import Figure
mine = %r
numpy.savetxt(f"{mine}/old.csv", [1]); assert numpy.loadtxt(f"{mine}/old.csv") == 1
numpy.save(f"{mine}/a.npy", [2]); assert numpy.load(f"{mine}/a.npy") == 2
numpy.ones(1).tofile(f"{mine}/log")
torch.save(torch.ones(1), f"{mine}/cut"); assert torch.load(f"{mine}/cut") == 1
torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), f"{mine}/hard")
torch.jit.load(f"{mine}/hard")
Figure(dpi=5).savefig(f"{mine}/plot.png")
"""
SAVES = """
import stated, triton.testing
sum_ms = triton.testing.do_bench(lambda: stated.spend(1))
print(sum_ms, file=open(%r, "w"))
"""
LOADER = """
import ctypes, kern, os, subprocess
source, library = pathlib.Path(kern.__file__).with_name("k.c"), pathlib.Path(%r)
library.parent.mkdir(parents=True, exist_ok=True)
if not library.exists():
    %s
print(ctypes.CDLL(library).cost())
"""
DIRECTLY = 'subprocess.run(["cc", "-shared", "-o", library, source], check=True)'
BY_A_DRAFT = """os.system(f"cc -shared -o '{library}.1' '{source}'")
    os.rename(f"{library}.1", library)"""
UNSEEN = """subprocess.run(["sh"], text=True, input=f"cc -shared -o {library} '{source}'")"""
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    folder = tmp_path / "my files"
    names = "old.csv log linked target hard removed moved replaced cut bypython byshell"
    for name in [
        *names.split(),
        "stays",
        "other/file",
        "data/kept",
        "tree/in/leaf",
        "byrm/a/b",
        "bycd/file",
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("real")
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/link").symlink_to(folder / "linked")
    (tmp_path / "copy/folder").symlink_to(folder / "data")
    return folder


def state_of(folder):
    return {
        path: (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def test_a_script_reads_back_its_writes_and_the_user_s_files_stay(project, mine):
    before, commit = state_of(mine), project.commit(1)
    assert project.printed(commit, PROTECTED + WRITES) == "done"
    assert state_of(mine) == before
    assert (mine.parent / "home/.cache/set/data").read_text() == "kept"


def test_libraries_that_were_imported_earlier_save_to_scratch_too(mine):
    pytest.importorskip("torch"), pytest.importorskip("matplotlib.figure")
    before = state_of(mine)
    assert listed(mine.parent / "copy", LIBRARIES % str(mine))[2] is None
    assert state_of(mine) == before


@pytest.fixture
def commits(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return [project.commit(1, {"kern/k.c": f"int cost() {{ return {n}; }}"}) for n in (1, 3)]


@needs_cc
@pytest.mark.parametrize(("place", "build"), [("k.so", DIRECTLY), ("home/.cache/k.so", BY_A_DRAFT)])
def test_a_loader_that_only_asks_whether_its_binary_exists_compiles_each_side(
    project, commits, tmp_path, place, build
):
    library = tmp_path / place
    library.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-o", library, project.root / "kern/k.c"], check=True)
    users = library.read_bytes()
    workers = [project.begin(one, LOADER % (str(library), build)) for one in commits]
    assert [one.communicate(timeout=120)[0] for one in workers] == ["1\n", "3\n"]
    assert library.read_bytes() == users


@needs_cc
def test_a_binary_that_reaches_a_shared_place_unseen_is_refused(
    project, commits, tmp_path, monkeypatch
):
    code = LOADER % (str(tmp_path / "lib/k.so"), UNSEEN)
    assert "k.so is in a place that all commits share" in project.printed(commits[0], code)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))  # so that it is not hidden
    (tmp_path / "lib/k.so").unlink()
    for commit in commits:
        printed = project.printed(commit, code, project.environment())
        assert "k.so is in a place that all commits share" in printed
    monkeypatch.setenv("CRUCIBLE_WRITABLE", str(tmp_path / "lib"))
    assert project.printed(commits[1], code, project.environment()) == "1"


def test_a_check_leaves_the_results_that_a_script_has_saved(mine):
    folder, before = Folder(mine.parent / "repo"), state_of(mine)
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": SAVES % str(mine / "old.csv")})
    folder.write({"bench.py": SAVES % str(mine / "new.csv")})
    assert list(run_json(folder, "check", "--script", "bench.py")[2]) == ["bench.sum"]
    assert state_of(mine) == before
