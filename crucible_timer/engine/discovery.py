"""Listing the suites' benchmarks, at the first commit where they can be imported."""

import functools
import itertools
import logging
import math
from collections.abc import Sequence

from crucible_timer.engine import worker
from crucible_timer.engine.engine import Engine
from crucible_timer.engine.finding import find_cases
from crucible_timer.engine.handles import WorkerLostError
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.sides.side import BuildError, Environment, Side
from crucible_timer.suites.scripts import ScriptSuite
from crucible_timer.suites.suite import Entry, Suite

_log = logging.getLogger(__name__)
_DEFAULT_TIMEOUT_S = 600


def discover(
    engine: Engine,
    environments: Sequence[Environment],
    commits: Sequence[str | None],
    base: Side | None = None,
    patterns: Sequence[str] = (),
) -> tuple[list[Entry], Side]:
    """Every benchmark, and the side at which they were found.

    Scripts are listed at `base` too, and may leave out what `patterns` cannot match.
    """
    for name, suite in engine.suites.items():
        if isinstance(suite, ScriptSuite):
            engine.suites[name] = suite.between(commits[0], base.commit if base else None, patterns)
    import_failure = build_failure = None
    for environment, commit in itertools.product(environments, dict.fromkeys(commits)):
        if environment.keeps_libraries:
            engine.server_for(environment)  # it imports while the commit builds
        side = Side(environment, commit)
        try:
            entries = [entry for name in engine.suites for entry in _list(engine, name, side, base)]
        except BuildError as error:
            build_failure = build_failure or str(error)
        except ImportError as error:
            import_failure = import_failure or str(error).strip()
        else:
            if environment.keeps_libraries:
                engine.remember_imports(environment)
            return _checked(entries), side
        _log.warning(f"The benchmarks cannot be listed at {(commit or 'this install')[:12]}")
    if import_failure:
        raise CrucibleError(f"the benchmarks cannot be imported: {import_failure}")
    raise CrucibleError(f"no commit could be built to list the benchmarks: {build_failure}")


def _list(engine: Engine, name: str, side: Side, base: Side | None) -> list[Entry]:
    suite = engine.suites[name]
    if isinstance(suite, ScriptSuite):
        entries = find_cases(engine, suite, side, base)
    else:
        entries = _ask(engine, suite, side)
    defaults = {"suite": name, "rounds": engine.config.settings.rounds}
    return [defaults | entry if "clock" in entry else entry for entry in entries]


def _ask(engine: Engine, suite: Suite, side: Side) -> list[Entry]:
    question = functools.partial(worker.list_benchmarks, suite)
    timeout_s = engine.config.asv.get("install_timeout") or _DEFAULT_TIMEOUT_S
    try:
        entries, _ = engine.ask(side, question, timeout_s)
    except WorkerLostError as lost:
        raise ImportError(f"it {lost}") from None
    if isinstance(entries, Exception):
        raise entries
    return entries


def _checked(entries: list[Entry]) -> list[Entry]:
    if sum(math.prod(map(len, entry["params"])) for entry in entries) > MAX_CASES:
        raise CrucibleError(
            f"the suite has more than the limit of {MAX_CASES:,} cases; shorten params"
        )
    for doubt in dict.fromkeys(doubt for entry in entries for doubt in entry.pop("doubts", ())):
        _log.warning(doubt)
    return entries
