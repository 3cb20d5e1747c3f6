import pytest

from tests.scripts.folders import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "repo")


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Gives the lines that scripts have logged."""
    path = tmp_path / "log"
    path.touch()
    monkeypatch.setenv("SCRIPT_LOG", str(path))
    monkeypatch.setenv("CRUCIBLE_WRITABLE", str(path))
    return lambda: path.read_text().splitlines()
