"""Setting up a repository: work out everything that it lacks, then write that."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.config import Config, Runnables, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.files import write_atomically
from crucible_timer.git import find_commit, is_ignored, main_branch, repository_root
from crucible_timer.scaffold import ci
from crucible_timer.scaffold.asv_config import completed_config, find_existing, new_config
from crucible_timer.scaffold.layout import Layout, find_layout, finds_every_package
from crucible_timer.scaffold.rendering import render_template
from crucible_timer.scaffold.script_search import find_programs
from crucible_timer.suites.benchmarks import has_benchmarks

_MOST_NAMED = 5


@dataclass
class _Plan:
    """The files that `init` will write, and the advice that it will print."""

    root: Path
    writes: dict[Path, bytes] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)

    def create(self, path: Path, text: str) -> None:
        if not os.path.lexists(path):
            self.writes[path] = text.encode(errors="surrogateescape")

    def inside(self, path: Path) -> str | None:
        """The path from the repository's root, unless it lies outside."""
        relative = Path(os.path.relpath(path, self.root))
        return None if relative.parts[:1] in ((), ("..",)) else relative.as_posix()


def set_up(start: Path, forge: str | None, install_from: str | None, pages: bool) -> list[str]:
    """Write what is missing, and give the lines to print. The last is the next command."""
    plan = _Plan(repository_root(start))
    project = find_layout(plan.root)
    config = _plan_config(plan, start, project)
    _plan_example(plan, config, project)
    _plan_gitignore(plan, config)
    if forge:
        _plan_ci(plan, config, forge, ci.pip_source(install_from), pages)
        if install_from and not any(plan.root / name in plan.writes for name in ci.FILES[forge]):
            plan.advice.append(
                "--install-from changed nothing; delete the CI files and run this again."
            )
    done = []
    for path, data in plan.writes.items():
        done.append(f"{'Extended' if path.exists() else 'Created'} {os.path.relpath(path, start)}")
        write_atomically(path, data)
    return [*(done or ["Nothing was missing."]), *plan.advice, "", *_next_step(plan, config, start)]


def _plan_config(plan: _Plan, start: Path, project: Layout) -> Config:
    path = find_existing(start, plan.root)
    if path is None:
        programs = find_programs(plan.root)
        config, data = new_config(plan.root, project, programs)
        plan.writes[config.path] = data
        if programs:
            plan.advice.append(
                f"It lists what calls a timing helper: {_named(programs)}. Remove those that you "
                "do not want tracked, and add the arguments that a script needs."
            )
        return config
    config = load_config(path)
    if (data := completed_config(config, plan.root)) != path.read_bytes():
        plan.writes[path] = data
    if config.asv.get("environment_type", "overlay") != "overlay" or config.asv.get("matrix"):
        plan.advice.append(
            'To reuse this Python\'s torch instead of downloading it, set "environment_type" to '
            f'"overlay" in {path.name}.'
        )
    is_listing = config.settings.programs
    if plan.writes and not is_listing and (programs := find_programs(plan.root)):
        plan.advice.append(
            f"These call a timing helper: {_named(programs)}. To track them, list them as "
            '"scripts" or "pytest" under "crucible".'
        )
    return config


def _named(programs: Runnables) -> str:
    names = [*programs.scripts, *programs.pytest]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _plan_example(plan: _Plan, config: Config, project: Layout) -> None:
    folder = config.folder("benchmark_dir", "benchmarks")
    if has_benchmarks(folder):
        if plan.writes:
            plan.advice.append('Give a benchmark `clock = "cuda"` to have it timed on the GPU.')
        return
    if config.settings.programs:
        return
    plan.create(folder / "__init__.py", "")
    if finds_every_package(config.path.parent / config.asv.get("repo_subdir", ""), folder):
        plan.advice.append(
            f"Your packaging looks for packages everywhere; exclude {folder.name} there, or it "
            "will be shipped."
        )
    example = render_template("init/example.py.jinja", module=project.module or "your_package")
    plan.create(folder / "example.py", example)


def _plan_gitignore(plan: _Plan, config: Config) -> None:
    # Results elsewhere than under .asv are left alone: many projects commit them.
    folders = [config.folder("env_dir", "env"), config.folder("html_dir", "html")]
    own = config.path.parent / ".asv"
    paths = [plan.inside(own if own in folder.parents else folder) for folder in folders]
    patterns = {path: "/" + re.sub(r"([*?\[\\])", r"\\\1", path) + "/" for path in paths if path}
    patterns["__pycache__"] = "__pycache__/"
    missing = [
        line
        for path, line in patterns.items()
        if not is_ignored(plan.root, f"{path}/", "--no-index")
    ]
    path = plan.root / ".gitignore"
    before = path.read_bytes() if path.exists() else b""
    lines = [line for line in map(os.fsencode, missing) if line not in before.splitlines()]
    if lines:
        newline = b"\r\n" if b"\r\n" in before else b"\n"
        gap = newline if before and not before.endswith(b"\n") else b""
        plan.writes[path] = before + gap + newline.join(lines) + newline


def _plan_ci(plan: _Plan, config: Config, forge: str, source: str, pages: bool) -> None:
    values = ci.CiValues(
        source=source,
        branch=main_branch(plan.root).removeprefix("origin/"),
        config=_ci_path(plan, config.path),
        results_dir=_ci_path(plan, config.folder("results_dir", "results")),
        html_dir=_ci_path(plan, config.folder("html_dir", "html")),
        env_dir=_kept_folder(plan, config),
        pages=pages,
    )
    files = ci.ci_files(forge, values)
    for name, text in files.items():
        plan.create(plan.root / name, text)
    if any(plan.root / name in plan.writes for name in files):
        plan.advice += ci.advice(forge, values)
    if pages and plan.root / list(files)[-1] not in plan.writes:
        plan.advice.append(f"--pages changed nothing; delete {list(files)[-1]} and run this again.")
    if forge == "gitlab":
        pipeline = plan.root / ci.GITLAB_PIPELINE
        plan.create(pipeline, ci.gitlab_pipeline(values))
        if pipeline.exists() and ci.GITLAB_JOBS.encode() not in pipeline.read_bytes():
            plan.advice.append(ci.include_advice())


def _kept_folder(plan: _Plan, config: Config) -> str:
    """The folder that the jobs cache. They may empty it, so it must hold only environments."""
    folder = config.folder("env_dir", "env")
    others = [config.folder(f"{name}_dir", name) for name in ("results", "html")]
    others += [config.folder("benchmark_dir", "benchmarks"), config.path]
    is_shared = any(other.is_relative_to(folder) for other in others)
    return (not is_shared and plan.inside(folder)) or ci.CiValues.env_dir


def _ci_path(plan: _Plan, path: Path) -> str:
    if (inside := plan.inside(path)) is None:
        raise CrucibleError(
            f"the CI jobs cannot use {path}; in the config, name a folder within the repository"
        )
    return inside


def _next_step(plan: _Plan, config: Config, start: Path) -> list[str]:
    base = "HEAD~1" if find_commit(plan.root, "HEAD~1") else "HEAD"
    words = ["crucible-timer", "check", base, "HEAD"]
    if not start.is_relative_to(config.path.parent):
        words += ["--config", shlex.quote(os.path.relpath(config.path, start))]
    intro = "Next:" if find_commit(plan.root, "HEAD") else "Make a first commit, and then:"
    return [intro, f"  {' '.join(words)}"]
