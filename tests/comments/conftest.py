import json
import time
from types import SimpleNamespace

import pytest

from crucible_timer.comments import api
from tests.comments.fakes import TOKEN, FakeGitHub, FakeGitLab
from tests.comments.samples import case, run_cli, verdicts


@pytest.fixture
def setenv(monkeypatch, tmp_path):
    def set_all(values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)

    set_all({"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"})
    # The fakes speak plain HTTP, and loading every certificate takes longer than a test.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    set_all({"SSL_CERT_DIR": str(tmp_path)})
    return set_all


@pytest.fixture
def github(setenv, tmp_path):
    with FakeGitHub().serving() as fake:
        setenv(fake.environ(tmp_path))
        yield fake


@pytest.fixture
def gitlab(setenv, tmp_path):
    with FakeGitLab().serving() as fake:
        setenv(fake.environ(tmp_path))
        yield fake


@pytest.fixture(params=["github", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that the command asked for, which are not taken."""
    asked = []
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=asked.append, time=time.time))
    return asked


@pytest.fixture
def comment(tmp_path):
    def run(document=None, *args):
        path = tmp_path / "verdicts.json"
        path.write_text(json.dumps(verdicts(case("add")) if document is None else document))
        outcome = run_cli("comment", path, *args)
        assert TOKEN not in outcome.out + outcome.err
        return outcome

    return run
