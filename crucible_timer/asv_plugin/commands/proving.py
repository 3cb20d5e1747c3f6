"""At the end of `asv run`, the steps that its results have made are measured side by side."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asv import util
from asv.commands import run
from asv.console import log
from asv.repo import get_repo

from crucible_timer.asv_plugin.conf import config_of, engine_of
from crucible_timer.model.case import Case
from crucible_timer.sides.side import Environment
from crucible_timer.workflows.confirm import try_claims, untried_claims
from crucible_timer.workflows.projects.project import Project


@dataclass
class _Stored:
    """What the command has stored for one machine."""

    environments: dict[str, Environment] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    commits: set[str] = field(default_factory=set)


_stored: dict[Path, _Stored] = {}  # by the machine's folder


class _RunningProject(Project):
    """The project of a running asv command.

    It shares the command's engine, whose servers have imported the libraries.
    """

    def __init__(self, conf: Any, environments: Sequence[Environment]) -> None:
        super().__init__(config_of(conf), Path(get_repo(conf)._path), conf.branches)
        self.engine, self._environments = engine_of(conf), environments

    @property
    def environments(self) -> Sequence[Environment]:
        return self._environments


def install() -> None:
    run.Run.run = staticmethod(functools.partial(_run_and_prove, run.Run.run))


def note_stored(
    machine_dir: Path, environment: Environment, cases: Sequence[Case], commits: Sequence[str]
) -> None:
    stored = _stored.setdefault(machine_dir, _Stored())
    stored.environments[environment.spec.name] = environment
    stored.cases |= {case.name: case for case in cases}
    stored.commits.update(commits)


def _run_and_prove(stock_run: Any, conf: Any, *arguments: Any, **options: Any) -> Any:
    status = stock_run(conf, *arguments, **options)
    try:
        while _stored:
            _prove(conf, *_stored.popitem())
    except KeyboardInterrupt:
        raise util.UserError(
            "Interrupted. All results are stored: `crucible-timer confirm` proves the steps left."
        ) from None
    return status


def _prove(conf: Any, machine_dir: Path, stored: _Stored) -> None:
    environments, cases = stored.environments, stored.cases.values()
    project = _RunningProject(conf, list(environments.values()))
    untried = untried_claims(project.config, machine_dir, environments, cases, stored.commits)
    for pair, claims in untried.items():
        log.info(f"Proving the step at {pair}")
        log.flush()
        attempt = try_claims(project, environments[pair.env_name], cases, pair, claims)
        attempt.store()
        log.info(attempt.summary())
