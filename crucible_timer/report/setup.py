"""What the report needs to know about a project, with or without its config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from crucible_timer.config import Config, Settings


@dataclass(frozen=True)
class ReportSetup:
    """The folders, names and settings that a report is made with."""

    results_dir: Path
    name: str = "Benchmarks"
    repo: Path | None = None  # None: the repository around the results, if there is one
    branches: tuple[str, ...] = ()  # none: whatever is checked out
    commit_url: str | None = None  # a hash is appended
    templates: Path | None = None
    settings: Settings = field(default_factory=Settings)
    has_stray_accepted: bool = False  # beside the "crucible" section instead of in it

    @classmethod
    def from_config(cls, config: Config) -> "ReportSetup":
        asv, settings = config.asv, config.settings
        return cls(
            results_dir=config.folder("results_dir", "results"),
            name=asv.get("project") or cls.name,
            repo=_repository(config),
            branches=tuple(str(branch) for branch in asv.get("branches") or () if branch),
            commit_url=_commit_url(asv),
            templates=config.path.parent / settings.templates if settings.templates else None,
            settings=settings,
            has_stray_accepted="accepted" in asv,
        )


def _repository(config: Config) -> Path:
    """The project's repository. asv mirrors a remote one in a folder named after the project."""
    is_remote = ":" in config.asv.get("repo", "") and not config.folder("repo", ".").is_dir()
    mirror = config.folder("project", "project")
    if is_remote:
        return mirror if mirror.is_dir() else config.path.parent
    return config.folder("repo", ".")


def _commit_url(asv: Mapping[str, Any]) -> str | None:
    """`show_commit_url`, if it is a web address: `javascript:` must not become a link."""
    url = str(asv.get("show_commit_url") or "")
    try:
        return url if urlsplit(url).scheme in ("http", "https") else None
    except ValueError:
        return None
