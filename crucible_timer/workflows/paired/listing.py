"""The labels of a commit's cases, with nothing timed: for `--list`, and for a `-b` that misses."""

import difflib
import re
from collections.abc import Sequence

from crucible_timer.errors import CrucibleError
from crucible_timer.model.labels import Labels, Listed, labels_of
from crucible_timer.patterns import case_filter
from crucible_timer.workflows.projects.project import Project

_MOST_NEAREST = 5


def list_cases(project: Project, commit: str, patterns: Sequence[str] = ()) -> Labels:
    """The labels of the chosen cases. They are made among all, so each selects its case alone."""
    is_chosen, selection = case_filter(patterns), project.select([commit], to_store=True)
    cases = [
        Listed(*case, tuple(selection.entries[case.benchmark].get("param_names", ())))
        for case in selection.chosen
    ]
    labels, shared = labels_of(cases)
    chosen = (case.name for case in cases if is_chosen(case.name, case.param_names))
    return Labels({name: labels[name] for name in chosen}, shared)


def nearest_labels(project: Project, commit: str, patterns: Sequence[str]) -> tuple[str, ...]:
    """The labels whose words are most like a pattern's, the nearest first."""
    wanted = [_words(pattern) for pattern in patterns]

    def likeness(label: str) -> float:
        words = _words(label)
        return max(
            sum(max(difflib.SequenceMatcher(None, one, w).ratio() for w in words) for one in some)
            / len(some)
            for some in wanted
        )

    try:
        labels = list_cases(project, commit).by_name.values()
    except CrucibleError:  # the hint must not change how the check ends
        return ()
    return tuple(sorted(labels, key=likeness, reverse=True)[:_MOST_NEAREST])


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower()) or [""]
