"""asv's discovery and `asv check`, done in our workers, which know about `clock`."""

import contextlib
from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.repo import NoSuchNameError

from crucible_timer.asv_plugin.conf import engine_of
from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.engine.discovery import discover
from crucible_timer.errors import CrucibleError
from crucible_timer.suites.benchmarks import BenchmarkSuite
from crucible_timer.suites.suite import Entry


def install() -> None:
    Benchmarks._disc_benchmarks = staticmethod(_discover)


def _discover(conf: Any, repo: Any, envs: Any, commits: Any, check: bool) -> list[Entry]:
    if not envs:
        raise CrucibleError("No available environments")
    log.info("Discovering benchmarks")
    tips = []
    for branch in conf.branches:
        with contextlib.suppress(NoSuchNameError):
            tips.append(repo.get_hash_from_name(branch))
    # In one order, so that two runs cannot each hold an environment that the other waits for.
    adapted = {env: adapt(conf, repo, env) for env in sorted(envs, key=lambda env: env._path)}
    engine = engine_of(conf)
    entries, side = discover(
        engine, [adapted[e] for e in envs], [*commits[:1], *tips, *commits[1:]]
    )
    if check and isinstance(suite := engine.suites.get("benchmarks"), BenchmarkSuite):
        log.info("Checking benchmarks")
        passes, complaints = engine.ask(side, suite.check_benchmarks, conf.install_timeout)
        if not passes:
            raise CrucibleError(f"{complaints}\nBenchmark suite check failed.")
        log.info(f"{complaints}\nNo problems found.".strip())
    return entries
