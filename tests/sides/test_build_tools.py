"""A build has what it requires, or the run ends. It is never done without."""

import pytest

from tests.sides.backend import packaging, write_wheel

SHOW = "from kern.more import X; print(X)"


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (folder := tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def test_a_requirement_is_fetched_for_the_build_alone_and_torch_is_not(project, wheels):
    write_wheel(wheels, "finder", {"finder.py": "MORE = 'X = 1'"}, "Requires-Dist: torch\n")
    write_wheel(wheels, "torch", {"torch.py": ""}, version="99")
    commit = project.commit(1, packaging("finder", "torch==99", "wheel"))
    shown = project.printed(commit, f"{SHOW}; import finder")
    assert shown.startswith("1\n") and shown.endswith("No module named 'finder'")
    fetched = project.root.glob(".asv/env/*/build-tools/*/*.dist-info")
    assert [path.name for path in fetched] == ["finder-1.dist-info"]
    only_the_backend_asks = project.commit(1, packaging(asks=["finder"]))
    assert project.printed(only_the_backend_asks, SHOW) == "1"


def test_a_base_whose_requirement_cannot_be_fetched_is_not_a_broken_base(project, wheels):
    write_wheel(wheels, "finder", {"finder.py": ""}, "Requires-Dist: torch==99\n")
    write_wheel(wheels, "torch", {"torch.py": ""}, version="99")  # which must not be installed
    base = project.commit(1e-3, packaging("finder"))
    head = project.commit(9e-3, packaging())
    assert "run `pip install finder`" in project.crucible("check", base, head, status=2)


def test_another_version_of_a_requirement_means_another_build(project, host, tmp_path):
    commit = project.commit(1, packaging("finder"))
    host("finder", {"finder.py": "MORE = 'X = 1'"})
    assert project.printed(commit, SHOW) == "1"
    (tmp_path / "host/finder-1.dist-info").rename(tmp_path / "old")
    host("finder", {"finder.py": "MORE = 'X = 22'"}, version="2")
    assert project.printed(commit, SHOW, project.environment()) == "22"


def test_the_config_s_own_build_command_is_not_isolated(project):
    project.configure(build_command="python -m build --wheel -o {build_cache_dir}")
    commit = project.commit(3, packaging("setuptools"))
    assert project.printed(commit, "import kern; print(kern.SECONDS)") == "3"


def test_a_base_whose_build_times_out_is_not_a_broken_base(project):
    script = "from crucible_timer import measure\nmeasure(lambda: None)\n"
    endless = packaging() | {"backend.py": "import threading\nthreading.Event().wait()\n"}
    base = project.commit(1, endless | {"bench.py": script})
    head = project.commit(1, packaging())
    project.crucible("explain", "--script", "bench.py")  # the head is built, with no hurry
    project.configure(install_timeout=0.5)
    said = project.crucible("check", base, head, "--script", "bench.py", status=2)
    assert f'compare with at {base[:8]}: the build timed out; raise "install_timeout"' in said
