"""What reaches a worker, and which commits a range means."""

import os

import pytest

from crucible_timer.asv_plugin.opening import open_project
from crucible_timer.errors import CrucibleError
from crucible_timer.git import git
from crucible_timer.sides.checkout import check_out
from crucible_timer.sweep.bundle import has_submodules, pack_project, unpack_project
from crucible_timer.sweep.commit_order import select_commits
from tests.projects import Project


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("history"))
    commits = [project.commit(seconds) for seconds in (1, 2, 3)]
    git(project.root, "tag", "-a", "-m", "One", "v1", commits[1])
    return project, commits


def ship(root, spec, scratch):
    with open_project(root / "asv.conf.json") as project:
        shipment = pack_project(open_project, project, select_commits(project, spec))
    scratch.mkdir()
    return unpack_project(shipment, scratch)


def test_a_shallow_clone_arrives_with_its_tags_and_needs_no_remote(history, tmp_path):
    project, commits = history
    git(tmp_path, "clone", "--depth=2", project.root.as_uri(), "clone")
    config = ship(tmp_path / "clone", "ALL", tmp_path / "worker")
    (tmp_path / "clone").rename(tmp_path / "gone")
    with open_project(config) as shipped:
        check_out(shipped.repo, commits[1], tmp_path / "build")
    assert (tmp_path / "build/kern/__init__.py").read_text() == "SECONDS = 2\n"
    assert git(tmp_path / "build", "describe") == "v1"


def test_benchmarks_arrive_as_they_are_in_the_working_tree(tmp_path):
    project = Project(tmp_path / "project")
    project.commit(1, {"benchmarks/old.py": "", "shared/data.txt": "data"})
    suite = project.root / "benchmarks"
    (suite / "old.py").unlink()
    project.write({"benchmarks/new.py": "new", "benchmarks/__pycache__/new.pyc": ""})
    (suite / "new.py").chmod(0o755)
    for name, target in {"linked": "../shared", "loop": ".", "dangling": "nowhere"}.items():
        (suite / name).symlink_to(target)
    arrived = ship(project.root, "HEAD", tmp_path / "worker").with_name("benchmarks")
    names = {str(path.relative_to(arrived)) for path in arrived.rglob("*") if path.is_file()}
    assert names == {"__init__.py", "bench.py", "new.py", "linked/data.txt"}
    assert os.access(arrived / "new.py", os.X_OK)


def test_a_committed_link_leads_no_write_out_of_the_scratch_folder(tmp_path):
    precious = tmp_path / "elsewhere" / "suite" / "precious.txt"
    precious.parent.mkdir(parents=True)
    precious.touch()
    project = Project(tmp_path / "project", benchmark_dir="perf/suite")
    (project.root / "perf").symlink_to(tmp_path / "elsewhere")
    project.commit(1)
    (project.root / "perf").unlink()
    project.write({"perf/suite/__init__.py": ""})
    ship(project.root, "HEAD", tmp_path / "worker")
    assert list(precious.parent.iterdir()) == [precious]


def test_submodules_are_noticed_in_any_commit_of_the_range(tmp_path):
    project = Project(tmp_path)
    without, with_them = project.commit(1), project.commit(files={".gitmodules": "# some"})
    assert has_submodules(tmp_path, [without, with_them])
    assert not has_submodules(tmp_path, [without])


def test_ranges_are_asvs(history, tmp_path):
    project, (first, second, third) = history
    (tmp_path / "hashes").write_text(f"{first[:9]}\n\nv1\n")
    expected = {
        "ALL": [third, second, first],
        "NEW": [third, second, first],
        "EXISTING": [],
        "HEAD": [third],
        "TAGS": [second],
        f"{first}..main": [third, second],
        "v1^!": [second],
        "-n 2 main": [third, second],
        f"HASHFILE:{tmp_path / 'hashes'}": [first, second],
    }
    with open_project(project.root / "asv.conf.json") as opened:
        assert {spec: select_commits(opened, spec) for spec in expected} == expected
        with pytest.raises(CrucibleError, match=r"'nope\.\.main' is no range of commits"):
            select_commits(opened, "nope..main")
