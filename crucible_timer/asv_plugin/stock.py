"""Benchmarks with no clock: asv runs them as ever, but an ended run loses and leaves nothing."""

import os
import subprocess
from typing import Any

from asv import runner, util

from crucible_timer.asv_plugin.storage import save_early
from crucible_timer.processes import die_with


class _TiedSubprocess:
    """The subprocess module, except that what it starts ends when this process does."""

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def Popen(self, command: Any, preexec_fn: Any = None, **options: Any) -> Any:
        parent = os.getpid()

        def prepare() -> None:
            if preexec_fn:
                preexec_fn()
            die_with(parent)

        return subprocess.Popen(command, preexec_fn=prepare, **options)


def run_stock(benchmarks: Any, env: Any, results: Any, options: dict[str, Any]) -> None:
    stock_log = runner.log_benchmark_result

    def save_and_log(results: Any, entry: Any, **keywords: Any) -> None:
        save_early(results, only=entry["name"])  # the others may be between their rounds
        stock_log(results, entry, **keywords)

    runner.log_benchmark_result, util.subprocess = save_and_log, _TiedSubprocess()
    try:
        runner.run_benchmarks(benchmarks, env, results=results, **options)
    finally:
        runner.log_benchmark_result, util.subprocess = stock_log, subprocess
