"""What a comment says about the run as a whole."""

import shlex
from collections.abc import Sequence

from crucible_timer.comments.markdown import code, code_list
from crucible_timer.model.environment import Contrast
from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.verdicts import CaseVerdict, Verdicts
from crucible_timer.phrases import counted
from crucible_timer.present.headline import advice, headline, is_all_on_host
from crucible_timer.present.notes import notes_of, sentence
from crucible_timer.present.words import (
    could_hide,
    environments_of,
    group_word,
    judged_by_interval,
    left_out,
    shared_by,
    sides_of,
    the_limit,
    unfinished,
)
from crucible_timer.stats.exit_codes import gaps_of

_HASH_DIGITS = 12
_MAX_FILTER_CHARS = 1000
_SHORT_NOTES = ("CPU timing", "host clock", "warm L2", "quick run")
_MOST_NOTES = 6


def opening(run: Verdicts) -> list[str]:
    """The headline, and the warnings that must not be missed."""
    answer, warnings, gaps = headline(run), [], gaps_of(run)
    if run.unfinished:
        warnings.append(f"**This run is unfinished:** {unfinished(run)}.")
    if gaps:
        unsafe = "**This run does not show that the change is safe.**"
        warnings.append(" ".join([unsafe, *map(str.strip, advice(run, code))]))
    if on_cpu := sum(any(side.cpu_timing for side in case.sides) for case in run.cases):
        warnings.append(
            f"**{on_cpu} of {len(run.cases)} cases were measured on the CPU**, because the "
            "machine had no GPU. Their times say nothing about GPU speed."
        )
    elif is_all_on_host(run):
        warnings.append(
            "**Every case was measured on the CPU**, by the `host` clock. No GPU kernel was timed."
        )
    differ = [f"{environments_of(run, code)}."] if run.environments else []
    return [f"### {answer}", *differ, *(f"> ⚠️ {warning}" for warning in warnings)]


def closing(run: Verdicts) -> list[str]:
    """How it was measured, what it could have missed, and how to measure it again."""
    commits = sides_of(run, f"`{run.base[:_HASH_DIGITS]}`", f"`{run.head[:_HASH_DIGITS]}`")
    facts = [shared_by(run.cases, code), *notes(run.cases), f"{commits}.", _conditions(run)]
    facts += [the_limit(run.cases), _unseen(run.cases), left_out(run.left_out)]
    return ["\n".join(f"- {fact}" for fact in facts if fact), reproduce(run)]


def fits_a_cell(note: str) -> bool:
    return note in _SHORT_NOTES


def notes(cases: Sequence[CaseVerdict]) -> list[str]:
    """The notes that are too long to repeat in each row."""
    long = [(note, some) for note, some in notes_of(cases).items() if not fits_a_cell(note)]
    long.sort(key=lambda pair: -len(pair[1]))
    more = len(long) - _MOST_NOTES
    lines = [sentence(note, some, len(cases), code) for note, some in long[:_MOST_NOTES]]
    return lines + ([f"and {counted(more, 'more note')}, which the JSON file has"] * (more > 0))


def setup(run: Verdicts) -> str:
    """The hardware, the versions and the commits, in one line."""
    heads = [case.head for case in run.cases if case.head]
    hardware = code_list([side.gpu for side in heads if side.gpu] or [run.machine])
    versions = dict.fromkeys(f"{n} {one}" for side in heads for n, one in side.versions.items())
    commits = sides_of(run, f"`{run.base[:_HASH_DIGITS]}`", f"`{run.head[:_HASH_DIGITS]}`")
    where = ", ".join(filter(None, [hardware, code(", ".join(versions))]))
    return " ".join(
        filter(None, [f"{where}." if where else "", f"{commits}.", the_limit(run.cases)])
    )


def _conditions(run: Verdicts) -> str:
    sides = [side for case in run.cases for side in case.sides]
    measured = [side for side in sides if side.value is not None]
    named: dict[str, list[str | None]] = {
        "Machine": [run.machine],
        "GPU": [side.gpu for side in sides],
        "UUID": [side.card for side in sides],
        "Clock": [side.clock for side in measured],
        "Tier": [side.tier for side in measured],
    }
    parts = [
        f"{title} {code_list(sorted(set(filter(None, names))))}."
        for title, names in named.items()
        if any(names)
    ]
    if rounds := {side.rounds for side in measured if side.rounds > 0}:
        span = f"{min(rounds)} to {max(rounds)}" if len(rounds) > 1 else f"{min(rounds)}"
        parts.append(f"Rounds a side: {span}.")
    return " ".join(parts)


def _unseen(cases: Sequence[CaseVerdict]) -> str:
    groups = [
        [c for c in judged_by_interval(cases) if c.verdict is v]
        for v in (Verdict.SAME, Verdict.INCONCLUSIVE)
    ]
    same_work = sum(case.reason == Reason.SAME_WORK for case in cases)
    recorded = f"{counted(same_work, 'case')} launched the same kernels. "
    return (recorded if same_work else "") + " ".join(
        f"In the {group_word(some[0])} cases, {could_hide(some)} could have gone unseen."
        for some in groups
        if some
    )


def reproduce(run: Verdicts) -> str:
    contrast = run.environments or Contrast()
    given = {
        "--script": run.scripts,
        "--pytest": run.pytest,
        "--command": run.commands,
        "--timer": run.timers,
        "--build": () if run.build is None else (run.build,),
        "--tolerance": () if run.tolerance is None else (str(run.tolerance),),
        "-b": run.bench,
    }
    chosen = (word for flag, texts in given.items() for text in texts for word in (flag, text))
    filters = shlex.join([*contrast.flags, *chosen])
    # A line break would let a pattern leave the code block, or hide a second command in it.
    shown = filters.isprintable() and len(filters) <= _MAX_FILTER_CHARS
    words = ["crucible-timer", "compare" if run.paired is False else "check"]
    if not (contrast.one_commit and run.working_tree):
        words.append(run.base[:_HASH_DIGITS])
    if not run.working_tree:  # which is what `check` measures when it is given no head
        words.append(run.head[:_HASH_DIGITS])
    if shown and filters:
        words.append(filters)
    has_flags = contrast.flags or any(texts for flag, texts in given.items() if flag != "-b")
    hidden = "flags" if has_flags else "filters"
    caveat = "" if shown else f" (without the {hidden}, which cannot be shown)"
    return f"To reproduce{caveat}:\n\n```sh\n{' '.join(words)}\n```"
