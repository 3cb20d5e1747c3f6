"""Rewrites the parts of the manual that come from the code: `python docs/generate.py`."""

import ast
import inspect
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import typer.main

from crucible_timer.cli import build_app
from crucible_timer.config import Settings
from crucible_timer.model.codec import encode
from crucible_timer.options import OPTION_NAMES
from crucible_timer.store.schema import verdicts_schema

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_ORDER = (
    *("check", "rank", "bisect", "explain", "calibrate", "probe", "init", "compare", "confirm"),
    *("report", "sweep", "comment", "demo", "clean"),
)
# Where the manual says more about a command, a flag or a key.
_LINKS = {
    "builds.md#projects-that-are-built-in-place": "--build",
    "guides/history.md": "init",
    "guides/history.md#accepting-a-regression": "accepted",
    "guides/history.md#proofs": "confirm",
    "guides/history.md#the-report": "report",
    "guides/history.md#your-own-templates": "templates",
    "guides/optimising.md#rank": "rank",
    "guides/optimising.md#save-and-see": "--watch",
    "guides/programs.md": "--command",
    "guides/pull-requests.md": "--ci",
    "guides/pull-requests.md#the-comment": "comment",
    "guides/results.md#answers": "--tolerance tolerance",
    "guides/results.md#exit-codes": "--fail-on fail_on",
    "guides/results.md#labels": "--bench",
    "guides/scripts.md": "check --script",
    "guides/scripts.md#your-own-timing-function": "--timer",
    "guides/sweep.md": "sweep",
    "guides/upgrades.md": "bisect --base-with --base-env --base-python",
    "guides/writing-benchmarks.md#clocks": "clock",
    "reference/files.md#the-cache": "clean",
    "statistics.md#a-check": "--full rounds",
}


def generated_files() -> dict[Path, str]:
    """What each file with a generated part should hold."""
    found = typer.main.get_command(build_app()).commands  # type: ignore[attr-defined]
    commands = {name: found[name] for name in sorted(found, key=_ORDER.index)}
    keys = _config_keys()
    tables = {
        "commands": _table(("Command", "Does"), map(_command_row, commands.values())),
        "options": _table(("Option", "Commands", "Meaning"), _option_rows(commands.values())),
        "keys": _table(
            ("Key", "Default", "Meaning"), (keys[key] for key in keys if key not in OPTION_NAMES)
        ),
        "attributes": _table(
            ("Option", "Default", "Meaning"), (keys[key] for key in keys if key in OPTION_NAMES)
        ),
    }
    files = {
        page: _BLOCK.sub(lambda m: m[1] + tables[m[2]] + m[3], page.read_text(encoding="utf-8"))
        for page in (DOCS / "reference").glob("*.md")
    }
    return files | {DOCS / "verdicts.schema.json": encode(verdicts_schema(), indent=1) + "\n"}


def _command_row(command: Any) -> tuple[str, str]:
    required = [one for one in command.params if one.required or _is_argument(one)]
    usage = [_spelled(one) if one.required else f"[{_spelled(one)}]" for one in required]
    summary = command.help.partition("\n")[0]
    return _linked(command.name, f"`{' '.join([command.name, *usage])}`"), summary


def _option_rows(commands: Iterable[Any]) -> list[tuple[str, str, str]]:
    """A row for each help text, with the options that the most commands share first."""
    flags: dict[str, dict[str, str]] = defaultdict(dict)
    owners: dict[str, dict[str, None]] = defaultdict(dict)
    for command in commands:
        for one in (one for one in command.params if one.help):
            meaning = re.sub(r"\[default: (.*)\]", r"Default: \1.", one.help)
            if one.default:
                meaning += f" Default: {one.default}."
            flags[meaning][_spelled(one)] = one.opts[0]
            owners[meaning][command.name] = None
    groups = defaultdict(list)
    for meaning, takers in owners.items():
        groups[tuple(takers)].append(meaning)
    rows = []
    for names in sorted(groups, key=lambda names: (-len(names), _ORDER.index(names[0]))):
        for number, meaning in enumerate(groups[names]):
            spelled = ", ".join(f"`{flag}`" for flag in flags[meaning])
            first = next(iter(flags[meaning].values()))
            rows.append((_linked(first, spelled), "" if number else ", ".join(names), meaning))
    return rows


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _spelled(parameter: Any) -> str:
    if _is_argument(parameter):
        return str(parameter.metavar or parameter.name.upper()).strip("[]")
    return " ".join(["/".join(reversed(parameter.opts)), parameter.metavar or ""]).strip()


def _config_keys() -> dict[str, tuple[str, str, str]]:
    """Each key's row, from its field of `Settings` and the docstring below that."""
    definition = ast.parse(inspect.getsource(Settings)).body[0]
    assert isinstance(definition, ast.ClassDef)
    rows = {}
    for field, below in itertools.pairwise(definition.body):
        if isinstance(field, ast.AnnAssign):
            key = ast.unparse(field.target)
            assert isinstance(below, ast.Expr), f"Settings.{key} needs a docstring"
            default = getattr(Settings, key)
            shown = "none" if default in (None, ()) else f"`{json.dumps(default)}`"
            rows[key] = (
                _linked(key, f"`{key}`"),
                shown,
                " ".join(ast.literal_eval(below.value).split()),
            )
    return rows


def _linked(name: str, text: str) -> str:
    target = next((page for page, names in _LINKS.items() if name in names.split()), None)
    return f"[{text}](../{target})" if target else text


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(_cell(text) for text in row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:], ""])


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
