import gc
import os
import re

import pynvml
import pytest
from hypothesis import settings

# The tests already fill the cores, so the threads of NumPy and torch would only spin.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

_find_function = pynvml._nvmlGetFunctionPointer


def _refuse_setters(name):
    assert not re.search("Set|Reset", name), f"a test reached the real {name}"
    return _find_function(name)


# Every pynvml call passes through here. Replaced at collection, so it holds for the whole run.
pynvml._nvmlGetFunctionPointer = _refuse_setters


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from going through torch and the like, again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup():
    """Nor through what earlier tests imported. The engine collects after every case."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep the tests away from the user's asv machine file, git settings, locks and CI job."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(
                ("MAKE", "GITHUB_", "GITLAB_", "CI_", "GIT_", "CRUCIBLE_", "XDG_CACHE")
            ):
                patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("CRUCIBLE_LOCK_DIR", str(home / "locks"))
        patch.setenv("CRUCIBLE_TRACEBACK", "1")
        patch.setenv("PIP_NO_INDEX", "1")
        # With pympler, asv_runner would bring NumPy into each of several hundred servers.
        (hidden := tmp_path_factory.mktemp("hidden")).joinpath("pympler.py").touch()
        patch.setenv("ASV_PYTHONPATH", str(hidden))
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        yield home


@pytest.fixture
def one_plugin(monkeypatch):
    """A pytest that the test starts loads only pytest-benchmark, as the others take a second."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_benchmark.plugin")
