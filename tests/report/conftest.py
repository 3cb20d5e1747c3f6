import functools

import jinja2
import pytest

from tests.report.histories import Stored


@pytest.fixture(autouse=True)
def _compile_templates_once(tmp_path_factory, monkeypatch):
    """That is most of what writing a small report takes."""
    cache = jinja2.FileSystemBytecodeCache(str(tmp_path_factory.getbasetemp()))
    cached = functools.partial(jinja2.Environment, bytecode_cache=cache)
    monkeypatch.setattr(jinja2, "Environment", cached)


@pytest.fixture
def stored(tmp_path):
    """A results folder with no repository."""
    return Stored(tmp_path / "a projèct")


@pytest.fixture
def in_git(tmp_path):
    """One with a repository of 12 commits."""
    return Stored(tmp_path / "a projèct", [f"Change {number}" for number in range(12)])
