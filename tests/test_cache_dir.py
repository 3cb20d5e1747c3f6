"""What is kept between runs stays out of .git, is bounded, and can be removed."""

import os
import re
import subprocess
import sys

from crucible_timer import cache_dir
from crucible_timer.cli.opening import open_project
from crucible_timer.cli.options import Sources
from crucible_timer.git import git
from crucible_timer.sides.snapshot import snapshot_working_tree
from tests.projects import Project

USES_IT = """
import pathlib
from crucible_timer.cache_dir import open_cache
open_cache(pathlib.Path.cwd())
print(flush=True)
input()
"""


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_a_snapshot_leaves_nothing_in_the_user_s_repository(tmp_path, monkeypatch):
    monkeypatch.setenv(cache_dir.VARIABLE, str(tmp_path / 'odd: "name"'))
    project = Project(tmp_path / "repo")
    project.commit(1)
    before = files_in(project.root / ".git")
    project.write({".env": "TOKEN=1", "kern/__init__.py": "edited"})
    snapshot = snapshot_working_tree(project.root)
    assert git(project.root, "show", f"{snapshot}:.env") == "TOKEN=1"
    assert files_in(project.root / ".git") == before
    assert cache_dir.cache_of(project.root).stat().st_mode & 0o077 == 0
    project.commit()
    subprocess.run(["git", "fsck"], cwd=project.root, check=True, capture_output=True)


def test_old_snapshots_and_idle_caches_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv(cache_dir.VARIABLE, str(tmp_path / "cache"))
    idle, project = Project(tmp_path / "idle"), Project(tmp_path / "repo")
    subprocess.run([sys.executable, "-c", USES_IT], cwd=idle.root, input=b"\n", check=True)
    (tmp_path / "cache/not-ours").mkdir()
    (tmp_path / "cache/not-ours/file").touch()
    for path in files_in(tmp_path / "cache"):
        os.utime(path, (1, 1))
    project.commit(1)
    store, counts = cache_dir.object_store(project.root), []
    for text in ("first", "second"):
        project.write({"new.py": text})
        snapshot_working_tree(project.root)
        counts.append(len(files_in(store)))
        for path in files_in(store):
            os.utime(path, (1, 1))
    assert counts == [3, 3]
    assert {path.name for path in (tmp_path / "cache").iterdir()} == {"not-ours", store.parent.name}


def test_clean_removes_ours_alone_and_not_during_a_run(tmp_path):
    project = Project(tmp_path)
    project.commit(1)
    theirs = {".asv/env/mine.txt": "", ".asv/results/machine.json": ""}
    project.write(theirs | {"edit.py": ""})
    with open_project(Sources(config=tmp_path / "asv.conf.json")) as opened:
        opened.environments[0].install(opened.working_tree())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", USES_IT], cwd=tmp_path, **pipes) as run:
        run.stdout.readline()
        assert "a run is using" in project.crucible("clean", status=2)
        run.communicate(b"\n")
    assert re.fullmatch(r"Removed [1-9][\d.,]* \w*B\n", project.crucible("clean"))
    assert files_in(tmp_path / ".asv") == {tmp_path / name for name in theirs}
    assert not cache_dir.cache_of(tmp_path).exists()
    assert "Nothing" in project.crucible("clean")
