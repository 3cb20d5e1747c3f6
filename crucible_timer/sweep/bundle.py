"""A project as workers get it: the commits' git objects, the config and the benchmarks folder."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.git import create_refs, find_commit, git, git_bytes, git_path, tags
from crucible_timer.workflows.projects.project import Project

# Opens the project of a config, given the working tree of which its repository is a copy.
Opener = Callable[[Path | None, Path | None], AbstractContextManager[Project]]


@dataclass(frozen=True)
class ProjectBundle:
    open_project: Opener
    # What a git bundle holds, and the shallow clone's boundary, for which a bundle has no place.
    pack: bytes
    refs: Mapping[str, str]
    shallow: bytes
    object_format: str
    head: str
    origin: Path  # the repository on the client
    config: Mapping[str, Any]
    config_path: Path  # this and the next are relative to the folder that it is unpacked in
    benchmark_dir: Path
    benchmark_files: Mapping[Path, tuple[bytes, int]]  # the content and the mode


def pack_project(open_project: Opener, project: Project, commits: Sequence[str]) -> ProjectBundle:
    repo = project.repo.resolve()
    head = find_commit(repo, "HEAD") or commits[0]
    tips = project.branch_tips()  # for where the suite cannot be imported at a commit
    refs = {f"refs/heads/sweep/{commit}": commit for commit in (head, *tips, *commits)}
    for tip in {head, *tips, commits[0]}:  # a build may take its version from a tag
        refs |= tags(repo, "--merged", tip)
    shallow = git_path(repo, "shallow")
    wanted = "".join(f"{name}\n" for name in refs.values()).encode()
    benchmarks, settings = project.config.benchmark_dir, project.config.settings
    if not (benchmarks.is_dir() or settings.programs):
        raise CrucibleError(f'{benchmarks}: no such folder; fix "benchmark_dir" in the config')
    outputs = {folder.resolve() for folder in project.output_dirs}
    return ProjectBundle(
        open_project=open_project,
        pack=git_bytes(
            repo, "pack-objects", "--revs", "--stdout", "--delta-base-offset", stdin=wanted
        ),
        refs=refs,
        shallow=shallow.read_bytes() if shallow.exists() else b"",
        object_format=git(repo, "rev-parse", "--show-object-format"),
        head=head,
        origin=repo,
        config={**project.config.asv, "branches": tips or [head]},
        config_path=_place(project.config.path, repo, "config"),
        benchmark_dir=_place(benchmarks, repo, "suite"),
        benchmark_files={
            path.relative_to(benchmarks): (path.read_bytes(), path.stat().st_mode & 0o777)
            for path in (_files_in(benchmarks, outputs) if benchmarks.is_dir() else ())
        },
    )


def has_submodules(repo: Path, commits: Sequence[str]) -> bool:
    asked = "".join(f"{commit}:.gitmodules\n" for commit in commits)
    return " blob " in git(repo, "cat-file", "--batch-check", stdin=asked)


def unpack_project(bundle: ProjectBundle, scratch: Path) -> Path:
    """Make the repository, config and benchmarks in `scratch`, and return the config's path."""
    repo = scratch / "repo"
    git(scratch, "init", f"--object-format={bundle.object_format}", repo.name)
    if bundle.shallow:
        (repo / ".git" / "shallow").write_bytes(bundle.shallow)
    git_bytes(repo, "index-pack", "--stdin", stdin=bundle.pack)
    create_refs(repo, bundle.refs)
    # For the scripts and plugins that the config names.
    git(repo, "checkout", "--detach", bundle.head, environ={"GIT_LFS_SKIP_SMUDGE": "1"})
    benchmarks = _cleared(scratch, bundle.benchmark_dir)
    benchmarks.mkdir()
    for name, (content, mode) in bundle.benchmark_files.items():
        (benchmarks / name).parent.mkdir(parents=True, exist_ok=True)
        (benchmarks / name).write_bytes(content)
        (benchmarks / name).chmod(mode)
    folders = {"repo": repo, "benchmark_dir": benchmarks}
    folders |= {f"{key}_dir": scratch / key for key in ("env", "results", "html")}
    config = _cleared(scratch, bundle.config_path)
    config.write_text(json.dumps({**bundle.config, **folders}, default=str))
    return config


def _place(path: Path, repo: Path, elsewhere: str) -> Path:
    """Give a file's place on the worker, such that relative paths lead where they did."""
    path = path.parent.resolve() / path.name
    if repo in path.parents:
        return "repo" / path.relative_to(repo)
    return Path(elsewhere, path.name)


def _cleared(scratch: Path, relative: Path) -> Path:
    """Clear a path, and remove any committed link on the way that leads out of `scratch`."""
    path = scratch
    for part in relative.parts:
        path.mkdir(exist_ok=True)
        path /= part
        if path.is_symlink() or path.is_file():
            path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    return path


def _files_in(folder: Path, left_out: set[Path]) -> Iterator[Path]:
    """List a folder's files.

    Links are followed, as workers lack what they point to, but never in a circle.
    """
    left_out = left_out | {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name in (".git", "__pycache__"):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in left_out:
            yield from _files_in(path, left_out)
