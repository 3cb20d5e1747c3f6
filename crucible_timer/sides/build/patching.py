"""Reusing an earlier build, with the edited files put in place of their copies."""

import glob
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from crucible_timer.git import git_bytes
from crucible_timer.sides.build.build_trace import BuildTrace, is_mentioned
from crucible_timer.sides.build.key import BuildKey
from crucible_timer.sides.build.package_files import algorithm_of, blob_hash
from crucible_timer.sides.build.unbuilt import Unbuilt

_PLAIN_MODES = ("100644", "100755")


@dataclass(frozen=True)
class Manifest:
    """What one build holds, and which edits would change nothing else in it."""

    key: BuildKey
    unbuilt: Unbuilt
    files: dict[str, tuple[int, int]]  # each one's size and time, as the build left it
    copies: dict[str, str]  # where a source is in the build, if it was only copied
    unused: set[str]  # sources that the build never opened
    runs_programs: bool

    def edits_towards(self, key: BuildKey) -> list[str] | None:
        """List the files to replace, or give None if that might not give what a build would."""
        old, new = self.key.inputs, key.inputs
        if self.key.method != key.method or old.keys() != new.keys():
            return None
        edited = [path for path in new if new[path] != old[path]]
        if all(
            (path in self.copies or path in self.unused) and new[path].mode == old[path].mode
            for path in edited
        ):
            return [path for path in edited if path in self.copies]
        return None


def describe_build(
    target: Path, key: BuildKey, unbuilt: Unbuilt, trace: BuildTrace, filled: Mapping[str, str]
) -> Manifest:
    """Make the manifest of a finished build.

    `filled` says where we have put each source that the wheel left out.
    """
    names = [str(path.relative_to(target)) for path in target.rglob("*") if path.is_file()]
    plain = {
        path: entry.hash
        for path, entry in key.inputs.items()
        if entry.mode in _PLAIN_MODES and not trace.depends_on(path)
    }
    copies = _copies(target, set(names).difference(filled.values()), plain, trace)
    copies |= {
        path: at
        for path, at in filled.items()
        if path in plain and path not in trace.copied
        if blob_hash(target / at, algorithm_of(plain.values())) == plain[path]
    }
    unused = plain.keys() - trace.copied - filled.keys()
    # A compiler or a shell may have read any file, though hardly a module that it does not name.
    if trace.runs_programs:
        copies, unused = {path: at for path, at in copies.items() if path.endswith(".py")}, set()
    if not trace.copied:  # this backend is not one that the tracer knows
        unused = set()
    files = {name: _stamp(target / name) for name in names}
    return Manifest(key, unbuilt, files, copies, unused, trace.runs_programs)


def _copies(
    target: Path, names: Iterable[str], hashes: Mapping[str, str], trace: BuildTrace
) -> dict[str, str]:
    sources = defaultdict(list)
    for path in trace.copied & hashes.keys():
        sources[hashes[path]].append(path)
    algorithm = algorithm_of(sources)
    # A step of the build may read the copy in place of the source.
    read = {tail for path in trace.read for tail in _tails(path)}
    found, doubtful = defaultdict(list), set()
    for name in names if sources else ():
        alike = sources[blob_hash(target / name, algorithm)]
        same_place = [path for path in alike if name in _tails(path)]
        if len(same_place) == 1 and name not in read:
            found[same_place[0]].append(name)
        else:
            doubtful.update(same_place or alike)
    return {path: at[0] for path, at in found.items() if len(at) == 1 and path not in doubtful}


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def patch(
    repo: Path, commit: str, key: BuildKey, earlier: Iterable[tuple[Path, Manifest]], target: Path
) -> Manifest | None:
    """Fill `target` from the first of the earlier builds that will do, if any."""
    for donor, manifest in earlier:
        edits = manifest.edits_towards(key)
        if edits is None or (
            manifest.runs_programs and any(is_mentioned(repo, commit, path) for path in edits)
        ):
            continue
        replaced = {manifest.copies[path]: key.inputs[path].hash for path in edits}
        try:
            _copy_build(donor, manifest, target, replaced)
        except OSError:  # another run has removed it, or a benchmark has written to it
            shutil.rmtree(target)
            target.mkdir()
            continue
        for name, digest in replaced.items():
            (target / name).write_bytes(git_bytes(repo, "cat-file", "blob", digest))
        files = {name: _stamp(target / name) for name in manifest.files}
        return replace(manifest, key=key, files=files)
    return None


def _copy_build(donor: Path, manifest: Manifest, target: Path, replaced: Mapping[str, str]) -> None:
    """Copy only what the build made.

    A binary that was compiled there since may be of the old code.
    """
    for name, stamp in manifest.files.items():
        if _stamp(donor / name) != stamp:
            raise OSError(f"{name} has changed")
        names, path = [name], PurePosixPath(name)
        if path.suffix == ".py" and name not in replaced:
            bytecode = glob.escape(str(path.parent / "__pycache__" / path.stem)) + ".*.pyc"
            names += glob.glob(bytecode, root_dir=donor)  # noqa: PTH207
        for one in names:
            (target / one).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(donor / one, target / one)
