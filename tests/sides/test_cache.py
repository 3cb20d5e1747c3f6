"""The cache of folders: what it makes once, what it keeps, and what it never hands out."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crucible_timer.sides.cache import FolderCache

# Another run. It stops in the middle of its fill, and again while it holds the folder.
OTHER_RUN = """
import pathlib, sys
from crucible_timer.sides.cache import FolderCache

def fill(folder):
    (folder / "theirs").touch()
    input("filling\\n")

FolderCache(pathlib.Path(sys.argv[1])).take("shared", fill)
input("holding\\n")
"""


@pytest.fixture
def cache(tmp_path):
    yield (cache := FolderCache(tmp_path / "cache", size=2))
    cache.release()


@pytest.fixture
def other_run(cache):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", OTHER_RUN, cache.root], **pipes) as run:
        assert run.stdout.readline() == b"filling\n"
        yield run
        run.kill()


def finish_filling(run):
    run.stdin.write(b"\n")
    assert run.stdout.readline() == b"holding\n"


def fill(folder):
    (folder / "ours").touch()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_folder_that_another_run_is_filling_is_awaited_and_not_reset(cache, other_run):
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(cache.take, "shared", fill, lambda _: False)
        finish_filling(other_run)
        assert names_in(taken.result()) == ["theirs"]


def test_what_a_killed_run_had_begun_is_made_afresh(cache, other_run):
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(cache.take, "shared", fill)
        other_run.kill()
        assert names_in(taken.result()) == ["ours"]


def test_old_folders_go_unless_some_process_holds_them(cache, other_run):
    finish_filling(other_run)
    (cache.root / "abandoned").mkdir()
    for save in range(5):  # as in a watch
        cache.take("base", fill)
        cache.take(f"save{save}", fill)
        cache.release(keep=2)
    cache.discard("shared")
    kept = sorted(folder.name for folder in cache.folders())
    assert kept == ["base", "save3", "save4", "shared"]


def test_a_failed_fill_leaves_nothing(cache):
    with pytest.raises(ZeroDivisionError):
        cache.take("key", lambda folder: fill(folder) or 1 / 0)
    assert names_in(cache.root) == []


def test_a_folder_is_filled_again_only_if_it_cannot_be_reset(cache):
    (cache.take("key", fill) / "written").touch()
    cache.release()
    assert names_in(cache.take("key", fill, lambda _: True)) == ["ours", "written"]
    cache.release()
    assert names_in(cache.take("key", fill, lambda _: False)) == ["ours"]
