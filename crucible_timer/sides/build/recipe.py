"""Where a project's files are, and how to build them."""

import os
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from crucible_timer.config import Config


class BuildCommand(NamedTuple):
    words: list[str]
    environ: Mapping[str, str]
    good_statuses: Container[int] | None  # None accepts any
    folder: str | None


@dataclass(frozen=True)
class Recipe:
    name: str
    repo: Path
    subdir: str
    benchmark_dir: Path
    results_dir: Path
    timeout_s: float
    kept_builds: int
    # Turns one of the project's own commands, given its {variables}, into what to run.
    parse_command: Callable[[str, Mapping[str, str]], BuildCommand] | None = None
    build_commands: Sequence[str] | None = None  # None: build a wheel
    install_commands: Sequence[str] = ()
    check_out: Callable[[str, str], None] | None = None  # (folder, commit), where it is not git
    runs_scripts: bool = False  # each commit's own, which may lie in `benchmark_dir`
    suite_paths: Sequence[Path] = ()  # the scripts, tests and benchmarks, as files or folders
    output_dirs: Sequence[Path] = ()
    build: str | None = None  # a shell command, which runs before the rest of the build
    build_folder: Path = Path()  # where it runs, from the repository's root

    @classmethod
    def of(cls, config: Config, repo: Path) -> "Recipe":
        """Read the recipe from a config, with asv's defaults.

        It leaves out asv's own commands, which only the adapter can read.
        """
        settings, repo = config.settings, repo.resolve()
        start = (config.started_in or config.path.parent).resolve()
        words = (word for text in settings.programs for word in text.split())
        named = [Path(os.path.normpath(start / w.partition("::")[0].strip("'\""))) for w in words]
        return cls(
            name=config.asv.get("project", "project"),
            repo=repo,
            subdir=config.asv.get("repo_subdir") or "",
            benchmark_dir=config.benchmark_dir,
            results_dir=config.folder("results_dir", "results"),
            timeout_s=config.asv.get("install_timeout", 600),
            kept_builds=config.asv.get("build_cache_size", 2),
            runs_scripts=bool(settings.programs),
            suite_paths=named if config.started_in else [*named, config.benchmark_dir.resolve()],
            output_dirs=[folder.resolve() for folder in config.output_dirs],
            build=settings.build,
            build_folder=start.relative_to(repo) if start.is_relative_to(repo) else Path(),
        )

    @property
    def has_own_commands(self) -> bool:
        return bool(self.build_commands or self.install_commands)
