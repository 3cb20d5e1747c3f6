"""A side has the files that the user's own run has, or it is refused."""

import shutil

import pytest

from crucible_timer.config import load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import git
from crucible_timer.sides.isolation import links, local_files
from crucible_timer.sides.side import BuildError, Side
from crucible_timer.sides.snapshot import snapshot_working_tree
from crucible_timer.suites import copies
from tests.projects import PYPROJECT

IGNORED = {".gitignore": ".asv/\n*.so\n*.ptx\n*.npy\nbuild/\ndata/\n.venv/\n*_gen.py\n"}
READS = "import kern; print(pathlib.Path(kern.__path__[0], %r).read_text())"
MAKEFILE = """
kern/libk.so: k.c
\tmkdir -p build && cc -shared -fPIC -o build/libdep.so k.c
\techo 'int k(); int call() { return k(); }' | cc -shared -fPIC -o $@ -xc - \\
\t-Lbuild -ldep -Wl,-rpath,"$$PWD/build"
"""
CALLS = "import ctypes, kern; print(ctypes.CDLL(kern.__path__[0] + '/libk.so').call())"


def copy_of(project, commit):
    side = Side(project.environment(), commit)
    return copies.Copies.of(load_config(project.root / "asv.conf.json")).prepare(side, {})


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("make")), reason="needs cc and make")
@pytest.mark.parametrize("packaging", [{}, {"pyproject.toml": PYPROJECT}])
def test_each_side_runs_what_its_own_build_command_made(project, packaging):
    project.configure(crucible={"build": "make"})
    files = IGNORED | packaging | {"Makefile": MAKEFILE}
    commits = [project.commit(1, files | {"k.c": f"int k() {{ return {n}; }}"}) for n in (1, 2)]
    project.write({"kern/libk.so": "the user's", "build/libdep.so": "the user's"})
    roots = [copy_of(project, commit) for commit in commits]
    assert [project.printed(commit, CALLS) for commit in commits] == ["1", "2"]
    assert len({(root / "build/libdep.so").read_bytes() for root in roots}) == 2
    with pytest.raises(BuildError, match="undeclared"):
        project.environment().install(project.commit(files={"k.c": "int k() { return no; }"}))


@pytest.mark.parametrize(
    ("ignored", "code"),
    [
        ("kern/libk.so", "ctypes.CDLL(here / 'libk.so')"),
        ("build/lib/libk.so.1", "name = 'k'; torch.ops.load_library(f'build/lib/lib{name}.so.1')"),
        ("kern/_C.cpython-311-x86_64-linux-gnu.so", "from . import _C"),
        ("kern/ops.abi3.so", "found = list(here.glob('*.so'))"),
        ("kern/fast.ptx", "text = (here / 'fast.ptx').read_text()"),
        ("kern/tables_gen.py", "import kern.tables_gen"),
    ],
)
def test_ignored_code_that_the_project_uses_is_named(project, ignored, code):
    commit = project.commit(files=IGNORED | {"kern/__init__.py": code})
    project.write({ignored: ""})
    with pytest.raises(CrucibleError, match=f"kern/__init__.py uses {ignored}.*--build") as raised:
        project.environment().install(commit)
    assert not isinstance(raised.value, BuildError)  # which would pass for a broken base


def test_ordinary_leftovers_are_not_refused(project):
    project.configure(crucible={"build": "touch kern/_C.abi3.so"})
    files = {
        "kern/__init__.py": "from . import _C\nimport numpy\nfrom torch.utils import old_gen",
        "kern/jit.py": "subprocess.run(['nvcc', '-o', 'jit.so']); ctypes.CDLL('jit.so')",
        "kern/dump.py": "open('k.ptx', 'w').write(ptx)",
        "other/experiment.py": "ctypes.CDLL('libother.so')",
    }
    commit = project.commit(files=IGNORED | files)
    leftovers = (
        *(".venv/pyvenv.cfg", ".venv/lib/numpy.so", "kern/_C.cpython-311.so", "kern/jit.so"),
        *("build/lib/kern/_C.so", "build/lib/kern/_gone.so", "build/build.ninja", "k.ptx"),
        *("other/libother.so", "old_gen.py"),
    )
    project.write(dict.fromkeys(leftovers, ""))
    root = copy_of(project, commit)
    assert not any((root / name).exists() for name in leftovers)


def test_a_wheel_s_packages_have_their_tracked_and_ignored_data(project):
    files = {"pyproject.toml": PYPROJECT, "kern/tuned/a.json": "1", "configs/b.json": "beside"}
    base = project.commit(1, IGNORED | files)
    head = project.commit(files={"kern/tuned/a.json": "2"})
    project.write({"kern/w.npy": "weights", "data/in/x.bin": "input"})
    assert [project.printed(one, READS % "tuned/a.json") for one in (base, head)] == ["1", "2"]
    assert project.printed(head, READS % "../configs/b.json") == "beside"
    assert project.printed(base, READS % "w.npy") == "weights"
    assert (copy_of(project, base) / "data/in/x.bin").read_text() == "input"
    git(project.root, "add", "--force", "kern/w.npy")  # now it is the head's alone
    assert "FileNotFoundError" in project.printed(base, READS % "w.npy", project.environment())


def test_large_files_are_read_in_place_while_they_are_the_commit_s(project, monkeypatch):
    monkeypatch.setattr(local_files, "LARGE_BYTES", 1000)
    base = project.commit(1, {"kern/tracked.bin": "t" * 1001})
    project.write({"kern/new.bin": "n" * 1001, "kern/small.bin": "s", "kern/long.py": "#" * 1001})
    head = snapshot_working_tree(project.root)
    root = copy_of(project, head)
    linked = {path.name for path in (root / "kern").iterdir() if path.is_symlink()}
    assert linked == {"tracked.bin", "new.bin"} and (root / "kern/small.bin").exists()
    kept = (project.root / ".asv").rglob("*.bin")
    assert {path.name for path in kept if not path.is_symlink()} == {"small.bin"}
    assert project.printed(head, READS % "tracked.bin") == "t" * 1001
    project.write({"kern/tracked.bin": "e" * 1001})
    assert (copy_of(project, base) / "kern/tracked.bin").read_text() == "t" * 1001
    assert project.printed(base, READS % "tracked.bin") == "t" * 1001


def test_a_prepared_copy_opens_without_git_and_without_earlier_writes(project, monkeypatch):
    commit = project.commit(1, IGNORED | {"times.csv": "old"})
    project.write({"x.npy": "input"})
    root = copy_of(project, commit)
    (root / "times.csv").write_text("overwritten")
    assert copy_of(project, commit) == root and (root / "times.csv").read_text() == "old"
    (root / "plots").mkdir()
    (root.parent / "above.png").touch()
    folder = copies.Copies.of(load_config(project.root / "asv.conf.json"))
    monkeypatch.setenv(links.VARIABLE, project.opened.install(commit).environ[links.VARIABLE])
    monkeypatch.setenv("PATH", "")
    assert folder.open(commit, {}) == root and (root / "x.npy").read_text() == "input"
    assert not (root / "plots").exists() and not (root.parent / "above.png").exists()
