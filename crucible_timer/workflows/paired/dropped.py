"""The scripts, tests and commands that the head has taken out of the config."""

from pathlib import Path

from crucible_timer.config import Config, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.files import temporary_folder
from crucible_timer.git import git_bytes
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.redaction import redact

_WHY = "the base's config lists it, and the head's does not"


def dropped_cases(config: Config, repo: Path, base: str, head: str) -> list[CaseVerdict]:
    """A case that is gone for each, since the config in force would not run it at all."""
    if config.started_in or not config.path.resolve().is_relative_to(repo.resolve()):
        return []
    name = config.path.resolve().relative_to(repo.resolve()).as_posix()
    unlisted = [one for one in _listed_at(repo, base, name) if one not in config.settings.programs]
    at_head = _listed_at(repo, head, name) if unlisted else ()
    return [
        CaseVerdict(redact(entry), Verdict.INCOMPARABLE, Reason.GONE.value, _WHY)
        for entry in unlisted
        if entry not in at_head
    ]


def _listed_at(repo: Path, commit: str, name: str) -> tuple[str, ...]:
    with temporary_folder() as folder:
        try:
            (path := folder / Path(name).name).write_bytes(
                git_bytes(repo, "show", f"{commit}:{name}")
            )
            return tuple(load_config(path).settings.programs)
        except CrucibleError:  # the commit has no config, or none that could have been run
            return ()
