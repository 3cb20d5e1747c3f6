"""Inside a worker: running pytest, with each test as one part."""

import contextlib
import functools
import inspect
import os
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import pytest

from crucible_timer.redaction import redact
from crucible_timer.suites.scripts.naming import simple_text, without_secrets
from crucible_timer.suites.scripts.script import as_word, dotted
from crucible_timer.suites.scripts.session import Call, CallName, Session
from crucible_timer.suites.scripts.stand_ins.helpers import replace
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing.on_import import catch_up, on_import

_OPTIONS = ("-s", "-q", "--maxfail=0", "-p", "no:randomly")
_MISMATCH = "PY_IGNORE_IMPORTMISMATCH"
_FINE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


def run_pytest(session: Session, arguments: Sequence[str]) -> str | None:
    session.start(is_thorough=True)  # tests assert on what their calls do
    stand_in = functools.partial(_benchmark, session)
    for name in ("BenchmarkFixture._raw", "BenchmarkFixture._raw_pedantic"):
        on_import("pytest_benchmark.fixture", functools.partial(replace, session, name, stand_in))
    plugin = _Plugin(session)
    os.environ[_MISMATCH] = "1"  # tests inside a package are imported from its build
    status = pytest.main([*arguments, *_OPTIONS, f"--rootdir={session.root}"], [plugin])
    del os.environ[_MISMATCH]
    if session.ended:
        raise session.ended
    if plugin.crash or status in _FINE:
        return plugin.crash
    return f"pytest exited with status {int(status)}"


class _Plugin:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._parts: dict[str, CallName | None] = {}
        self.crash: str | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Any:
        """Turn off coverage, which would slow the tests."""
        early_config.known_args_namespace.no_cov = True
        early_config.known_args_namespace.cov_source = None
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        """Turn off xdist, which would move the tests to other processes."""
        vars(config.option).update(numprocesses=0, dist="no", tx=[], no_cov=True, cov_source=[])
        return (yield)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Turn off pytest-timeout, which would end a test that waits for its turn on the GPU."""
        return True

    def pytest_configure(self) -> None:
        catch_up()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        self._session.listener.imports_are_done()
        self._parts = {item.nodeid: self._session.name_part(*_name(item)) for item in items}
        items[:] = [item for item in items if self._parts[item.nodeid]]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        self._session.begin(self._parts[item.nodeid])

    def pytest_runtest_logfinish(self) -> None:
        if self._session.ended or self.crash:
            pytest.exit("crucible-timer goes on in another process, if at all")
        self._session.begin(None)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        """Note a test's failure as a crash, unless the test times nothing."""
        part = self._session.part
        is_timing = not part or part.number or "benchmark" in getattr(node, "fixturenames", ())
        if not self.crash and (is_timing or self._session.listener.knows_its_cases()):
            error = call.excinfo.value
            self.crash = explain(error.__cause__ if not part and error.__cause__ else error)


def _name(item: Any) -> tuple[str, list[str], list[str]]:
    file, *names = item.nodeid.partition("[")[0].split("::")
    benchmark = ".".join([dotted(PurePosixPath(file)), *map(as_word, names)])
    spec = getattr(item, "callspec", None)
    params = without_secrets(spec.params) if spec else {}
    texts = {name: simple_text(value) or "" for name, value in params.items()}
    if spec and not all(texts.values()):
        texts = {"id": repr(redact(spec.id))}
    return benchmark, list(texts), list(texts.values())


def _benchmark(session: Session, _: Any, bound: inspect.BoundArguments) -> Any:
    """Stand in for both `benchmark(...)` and `benchmark.pedantic(...)`."""
    given = bound.arguments
    fixture, function = list(given.values())[:2]
    arguments = given.get("args", ()), given.get("kwargs") or {}
    if given.get("setup") or given.get("teardown"):
        fresh = _FreshArguments(function, arguments, given.get("setup"), given.get("teardown"))
        call, ending = Call(fresh.call, [fresh.renew]), contextlib.closing(fresh)
    else:
        call = Call(functools.partial(function, *arguments[0], **arguments[1]))
        ending = contextlib.nullcontext()  # type: ignore[assignment]
    with ending:
        fixture._make_stats(1).update(session.take(call))
        return session.run(call)


class _FreshArguments:
    def __init__(self, function: Any, arguments: Any, setup: Any, teardown: Any) -> None:
        self._function, self._setup, self._teardown = function, setup, teardown
        self._given, self._arguments = arguments, None

    def renew(self) -> None:
        self.close()
        self._arguments = (self._setup and self._setup()) or self._given

    def call(self) -> Any:
        assert self._arguments
        return self._function(*self._arguments[0], **self._arguments[1])

    def close(self) -> None:
        arguments, self._arguments = self._arguments, None
        if arguments and self._teardown:
            self._teardown(*arguments[0], **arguments[1])
