"""asv's discovery and `asv check`, done in our workers, which know about `clock`."""

import contextlib
import functools
from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.repo import NoSuchNameError

from crucible_timer.asv_plugin.conf import engine_of
from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.engine.discovery import discover
from crucible_timer.errors import CrucibleError
from crucible_timer.suites.benchmarks.listing import check_benchmarks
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
    if check and "benchmarks" in engine.suites:
        log.info("Checking benchmarks")
        config = engine.config
        question = functools.partial(check_benchmarks, config.benchmark_dir, config.settings.clock)
        passes, complaints = engine.ask(side, question, conf.install_timeout)
        if not passes:
            raise CrucibleError(f"{complaints}\nBenchmark suite check failed.")
        log.info(f"{complaints}\nNo problems found.".strip())
    return entries
