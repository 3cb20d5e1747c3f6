"""Benchmarks with no clock: asv runs them as ever, but an ended run loses and leaves nothing."""

import json
import os
from typing import Any
from unittest import mock

from asv import runner, util
from asv.repo import get_repo

from crucible_timer.asv_plugin.environments import adapt
from crucible_timer.asv_plugin.results.storage import save_early
from crucible_timer.processes import tied_children

_SHOW_PATH = "import json, sys; print('\\n' + json.dumps(sys.path))"


def run_stock(benchmarks: Any, env: Any, results: Any, options: dict[str, Any]) -> None:
    stock_log = runner.log_benchmark_result

    def save_and_log(results: Any, entry: Any, **keywords: Any) -> None:
        save_early(results, only=entry["name"])  # the others may be between their rounds
        stock_log(results, entry, **keywords)

    env = _WithVariables(env, _variables(benchmarks._conf, env))
    with mock.patch.object(runner, "log_benchmark_result", save_and_log), tied_children(util):
        runner.run_benchmarks(benchmarks, env, results=results, **options)


class _WithVariables:
    """An environment of asv's, with more variables for the benchmarks that it runs."""

    def __init__(self, env: Any, variables: dict[str, str]) -> None:
        self._env, self.env_vars = env, variables | env.env_vars

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


def _variables(conf: Any, env: Any) -> dict[str, str]:
    """Give the variables that make asv's processes see the project as our workers do."""
    site = adapt(conf, get_repo(conf), env).install(None)
    if not site.last_paths:
        return dict(site.environ)
    # PYTHONPATH comes first, so it must repeat all that the working tree comes after.
    shown = env.run(["-c", _SHOW_PATH], env=os.environ | env.env_vars, dots=False)
    installed = filter(None, json.loads(shown.strip().splitlines()[-1]))
    paths = os.pathsep.join([*installed, *site.last_paths])
    # Unless its own variable is set, asv takes what PYTHONPATH names out of sys.path.
    return {"PYTHONPATH": paths, "ASV_PYTHONPATH": os.environ.get("ASV_PYTHONPATH") or paths}
