"""No side may find what the other has compiled."""

from pathlib import Path

from crucible_timer.sides.cache import DEFAULT_SIZE
from crucible_timer.sides.environments import overlay
from crucible_timer.sides.isolation.compile_caches import prepare_caches

KEYED_BY_NAME = """
    import kern, os
    for name in ("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "XDG_CACHE_HOME"):
        compiled = pathlib.Path(os.environ[name], "binary")
        if not compiled.exists():
            compiled.parent.mkdir(exist_ok=True)
            compiled.write_text(str(kern.SECONDS))
            print("compiled")
        print(compiled.read_text())
"""
LOCKS = """
    import os
    lock = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "kernel", "lock")
    print(lock.exists(), flush=True)
    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.touch()
"""


def test_each_build_has_its_own_caches_and_keeps_them(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    old, new = project.commit(1), project.commit(2)
    assert project.printed(old, KEYED_BY_NAME).split() == ["compiled", "1"] * 3
    assert project.printed(new, KEYED_BY_NAME).split() == ["compiled", "2"] * 3
    assert project.printed(old, KEYED_BY_NAME, project.environment()).split() == ["1"] * 3


def test_caches_are_removed_with_their_build(project):
    environment = project.environment()
    sites = [environment.install(project.commit(n)) for n in range(DEFAULT_SIZE + 2)]
    first, *_, last = (Path(site.environ["XDG_CACHE_HOME"]) for site in sites)
    assert last.exists() and not first.parent.exists()


def test_no_side_of_a_large_ranking_loses_its_build(project, monkeypatch):
    monkeypatch.setattr(overlay, "_most_held", DEFAULT_SIZE)
    overlay.hold_at_least(count := DEFAULT_SIZE + 2)
    environment = project.environment()
    sites = [environment.install(project.commit(n)) for n in range(count)]
    assert all(Path(site.environ["XDG_CACHE_HOME"]).exists() for site in sites)


def test_downloads_are_seen_and_binaries_are_not(tmp_path):
    seen = ["data/set.csv", "huggingface/hub/k.so", "jit/models/w.bin", "jit/build/big.bin"]
    hidden = ["jit/build/k.so", "jit/build/done", "late/k.so"]
    for name in seen + hidden:
        (path := tmp_path / ".cache" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(2**20 if "big" in name else 1))
    own = tmp_path / "own/xdg"
    own.mkdir(parents=True)
    (own / "late").symlink_to(tmp_path / ".cache/late")  # by a run when it held no code
    variables = prepare_caches(own.parent, {"HOME": str(tmp_path), "TORCH_HOME": "/models"})
    assert [name for name in seen + hidden if (own / name).exists()] == seen
    assert variables["XDG_CACHE_HOME"] == str(own) and variables["TORCH_HOME"] == "/models"
    assert variables["HF_HOME"] == str(tmp_path / ".cache/huggingface")
    assert variables["TRITON_CACHE_DIR"] == str(tmp_path / ".triton/cache")


def test_a_lock_is_removed_once_its_worker_is_dead(project):
    commit = project.commit(1)
    with project.begin(commit, LOCKS + "    print(flush=True); input()") as compiling:
        assert compiling.stdout.readline() + compiling.stdout.readline() == "False\n\n"
        assert project.printed(commit, LOCKS) == "True"
        compiling.kill()
    assert project.printed(commit, LOCKS) == "False"
