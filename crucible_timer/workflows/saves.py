"""The versions that a watch has measured: what each changed, and a patch that brings it back."""

import shlex
import time
from pathlib import Path

from crucible_timer.cache_dir import DAY_S, open_cache
from crucible_timer.files import write_atomically
from crucible_timer.git import git_bytes
from crucible_timer.model.ranking import Candidate, Save
from crucible_timer.phrases import counted
from crucible_timer.present.ranking import saves_lines, saves_shown
from crucible_timer.redaction import redact

_KEPT_S = 2 * DAY_S
_MOST_CHARS = 30


class Saves:
    """The table of a watch's versions, with a patch file for each."""

    def __init__(self, repo: Path) -> None:
        self._repo, self._folder = repo, open_cache(repo.resolve()) / "saves"
        self._saves: dict[str, Save] = {}  # by commit, in the order last saved
        self._base = ""
        self._numbers: dict[str, int] = {}
        self._folder.mkdir(exist_ok=True)
        for patch in self._folder.glob("*.patch"):
            if time.time() - patch.stat().st_mtime > _KEPT_S:
                patch.unlink(missing_ok=True)

    def number_of(self, commit: str) -> int:
        """The number of a save. A version that comes back keeps its own."""
        return self._numbers.setdefault(commit, len(self._numbers) + 1)

    def add(self, candidate: Candidate, base: str, is_provisional: bool = False) -> None:
        """Add a version's result, and forget those that were measured against another base."""
        assert candidate.commit
        if base != self._base:
            self._saves, self._base = {}, base
        commit, earlier = candidate.commit, self._saves.pop(candidate.commit, None)
        if earlier and is_provisional:
            self._saves[commit] = earlier
            return
        last = next(reversed(self._saves), base)
        change = earlier.change if earlier else _change(self._repo, last, commit)
        self._saves[commit] = Save(self.number_of(commit), candidate, change, is_provisional)

    def lines(self, now: str) -> list[str]:
        """The table, once there are two. Its patches lead from the commit `now` to each row's."""
        saves = list(self._saves.values())
        for save in saves_shown(saves) if saves else ():
            assert save.candidate.commit
            patch = _diff(self._repo, now, save.candidate.commit, "--binary")
            write_atomically(self._folder / f"{save.candidate.name}.patch", patch)
        if len(saves) < 2 or saves[-1].candidate.commit != now:
            return []
        patch_file = shlex.quote(str(self._folder / "VERSION.patch"))
        return saves_lines(saves, f"git apply {patch_file}")


def _diff(repo: Path, old: str, new: str, *options: str) -> bytes:
    return git_bytes(repo, "diff-tree", "-r", "--patch", *options, old, new)


def _change(repo: Path, old: str, new: str) -> str:
    """The first line that was written, or else removed, and how many more were."""
    file, in_header = "", False
    lines: dict[str, list[tuple[str, str]]] = {"+": [], "-": []}
    for line in _diff(repo, old, new, "--unified=0").decode(errors="replace").split("\n"):
        if line.startswith(("diff ", "@@")):
            in_header = line.startswith("diff ")
            file = line.rpartition("/")[2] if in_header else file
        elif not in_header and line[1:].strip() and line[0] in lines:
            lines[line[0]].append((file, line[1:].strip()))
    added, removed = lines.values()
    if not (added or removed):
        return file or "none"
    file, text = (added or removed)[0]
    text, before = redact(text), redact(removed[0][1]) if added and removed else ""
    # Of a long line, the part around its first difference.
    same = next(
        (n for n, (a, b) in enumerate(zip(text, before, strict=False)) if a != b), len(before)
    )
    start = max(min(same - _MOST_CHARS // 2, len(text) - _MOST_CHARS), 0)
    end, more = start + _MOST_CHARS, max(len(added), len(removed)) - 1
    shown = f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"
    rest = f" (and {counted(more, 'line')})" if more else ""
    return f"{file}: {'' if added else 'removed '}{shown}{rest}"
