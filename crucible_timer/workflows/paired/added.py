"""Telling a case that the head added from one that the base should have run.

Both fail at the base, since benchmarks come from the working tree, as does a script that the base
lacks. But a benchmark that was only adapted to a renamed kernel must not pass as a new one.
"""

import functools
import glob
import re
from dataclasses import replace
from pathlib import Path

from crucible_timer.git import find_commit, try_git
from crucible_timer.model.verdicts import CaseVerdict, Verdicts
from crucible_timer.stats.exit_codes import lacks_base

_WORD = re.compile(r"\b[^\W\d]\w*")


def marking_added(verdicts: Verdicts, repo: Path) -> Verdicts:
    """Set `is_added` on the cases that the head added.

    A case was added if its source file spells a word of its name that it did not at the base.
    """

    @functools.cache
    def new_words(benchmark: str) -> set[str]:
        # One of the dotted parts is the file's name.
        files = [f":(top,glob)**/{glob.escape(part)}.py" for part in benchmark.split(".")]
        now, before = (
            set(_WORD.findall(try_git(repo, "grep", "-h", "-e", "", where, "--", *files) or ""))
            for where in ("--untracked", verdicts.base)
        )
        return now - before

    def marked(case: CaseVerdict) -> CaseVerdict:
        is_added = lacks_base(case) and new_words(case.benchmark) & set(_WORD.findall(case.name))
        return replace(case, is_added=bool(is_added))

    if not (any(map(lacks_base, verdicts.cases)) and find_commit(repo, verdicts.base)):
        return verdicts
    return replace(verdicts, cases=tuple(map(marked, verdicts.cases)))
