"""Finding and reading asv.conf.json, and its "crucible" section, without importing asv."""

import difflib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text
from crucible_timer.model.verdicts import FAIL_ON_NAMES
from crucible_timer.options import OPTION_NAMES, check_option
from crucible_timer.patterns import compile_pattern

PLUGIN = ".crucible_timer.asv_plugin"
CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
MAX_CONFIG_BYTES = 2**17

_TEXT_KEYS = (
    *("project", "project_url", "repo", "repo_subdir", "show_commit_url", "environment_type"),
    *("env_dir", "benchmark_dir", "results_dir", "html_dir"),
)
_ASV_KEY_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(_TEXT_KEYS, (str, "text")),
    **dict.fromkeys(("plugins", "branches", "pythons", "include", "exclude"), (list, "a list")),
    **dict.fromkeys(("install_timeout", "default_benchmark_timeout"), (int | float, "a number")),
    **dict.fromkeys(("hash_length", "build_cache_size"), (int, "a whole number")),
    **dict.fromkeys(
        ("build_command", "install_command", "uninstall_command"),
        (list | str, "a list of commands"),
    ),
    "matrix": (dict, "an object"),
}
_ASV_ITEM_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(
        ("plugins", "pythons", "build_command", "install_command", "uninstall_command"),
        (str, "text, in quotes"),
    ),
    **dict.fromkeys(("include", "exclude"), (dict, "an object")),
    "branches": (str | None, "text, in quotes"),
}


@dataclass(frozen=True)
class Accepted:
    """A regression that the project has decided to live with."""

    commit: str  # a prefix of the hash
    reason: str
    benchmark: str = ""  # a case's name or a regular expression; empty matches every case


@dataclass(frozen=True)
class Settings:
    """The "crucible" section. The manual prints each key's default and docstring."""

    scripts: tuple[str, ...] = ()
    """A list of what `--script` takes, such as `["benchmarks/norm.py --dtype bf16"]`."""
    pytest: tuple[str, ...] = ()
    """The same for `--pytest`."""
    commands: tuple[str, ...] = ()
    """The same for `--command`."""
    timers: tuple[str, ...] = ()
    """The same for `--timer`."""
    build: str | None = None
    """One shell command, as for `--build`."""
    fail_on: tuple[str, ...] = ("all",)
    """What fails a check."""
    accepted: tuple[Accepted, ...] = ()
    """Regressions that you accept, each with `commit`, `reason` and optionally `benchmark`."""
    higher_is_better: tuple[str, ...] = ()
    """Regular expressions for the cases whose drop is the regression in the report. A unit that is
    a rate, such as `GB/s`, needs none."""
    templates: str | None = None
    """A folder of your own templates for the report."""

    # These are also attributes of a benchmark, whose own value wins.
    clock: str | None = None
    """The clock. With none, asv times the benchmark itself."""
    rounds: int = 8
    """Fresh processes, unless fewer settle the case."""
    max_rounds: int = 24
    """The most that a check takes of an open case. Rounds that confirm a change may come on top."""
    samples: int = 30
    """The most timed calls in a round. asv's `repeat` means the same."""
    min_effect: float = 0.02
    """The smallest change that is called slower or faster."""
    margin: float = 0.05
    """The change that `same` rules out. Keep it above `min_effect`."""
    tolerance: float | None = None
    """How far answers may differ, as a share of their norm. With none, their dtype decides."""
    compare_answer: bool = True
    """Whether answers are compared."""
    isolate: bool = False
    """Give the case a process of its own in each round."""

    @property
    def programs(self) -> tuple[str, ...]:
        """The command lines that give cases, besides the benchmarks' folder."""
        return (*self.scripts, *self.pytest, *self.commands)


@dataclass(frozen=True)
class Runnables:
    """What --script, --pytest and --command name. The cases then come from these alone."""

    scripts: tuple[str, ...] = ()
    pytest: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.scripts or self.pytest or self.commands)


@dataclass(frozen=True)
class Config:
    path: Path
    asv: Mapping[str, Any]  # the whole file
    settings: Settings
    started_in: Path | None = None  # set where the command line named the scripts

    def running(self, programs: Runnables) -> "Config":
        """Give a config with these in place of its suites.

        Their paths start at the current folder.
        """
        return replace(self.with_settings(**vars(programs)), started_in=Path.cwd())

    def with_settings(self, **values: Any) -> "Config":
        """Give the config as it would be if its "crucible" section held these."""
        written = {key: list(one) if isinstance(one, tuple) else one for key, one in values.items()}
        asv = {**self.asv, "crucible": {**self.asv.get("crucible", {}), **written}}
        return replace(self, asv=asv, settings=replace(self.settings, **values))

    def folder(self, key: str, default: str) -> Path:
        """A folder named in the file, which asv takes as relative to the file."""
        return self.path.parent / self.asv.get(key, default)

    @property
    def benchmark_dir(self) -> Path:
        return Path(os.path.normpath(self.folder("benchmark_dir", "benchmarks")))

    @property
    def output_dirs(self) -> list[Path]:
        return [self.folder(f"{name}_dir", name) for name in ("env", "results", "html")]

    def require_plugin(self) -> None:
        plugins = self.asv.get("plugins", [])
        if PLUGIN in plugins:
            return
        if PLUGIN[1:] in plugins:
            raise CrucibleError(
                f'{self.path}: asv ignores a plugin without its leading dot; write "{PLUGIN}"'
            )
        raise CrucibleError(
            f'{self.path}: "plugins" lacks "{PLUGIN}"; add it, or run `crucible-timer init`'
        )


def find_config(start: Path) -> Path | None:
    """The nearest config at or above `start`, within its repository."""
    folders = [start.absolute(), *start.absolute().parents]
    root = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[: root + 1]:
        found = [folder / name for name in CONFIG_NAMES if (folder / name).is_file()]
        if len(found) > 1:
            raise CrucibleError(f"{folder} has both {' and '.join(CONFIG_NAMES)}; pass --config")
        if found:
            return found[0]
    return None


def load_config(path: Path | None = None) -> Config:
    path = path or find_config(Path.cwd())
    if path is None:
        raise CrucibleError(
            f"no asv.conf.json in {Path.cwd()} or above it; run `crucible-timer init` in your "
            "repository, pass --config, or name a benchmark script with `check --script`"
        )
    document = {key: value for key, value in _parse(path).items() if value is not None}
    _check_asv_keys(document, path)
    return Config(path.absolute(), document, parse_settings(document.get("crucible"), str(path)))


def _check_asv_keys(document: dict[str, Any], path: Path) -> None:
    def require(what: str, value: Any, kind: Any, expected: str) -> None:
        if not isinstance(value, kind):
            raise CrucibleError(f"{path}: {what} is {value!r:.60}, but must be {expected}")

    for key, value in document.items():
        if key in _ASV_KEY_TYPES:
            require(f'"{key}"', value, *_ASV_KEY_TYPES[key])
        for item in value if key in _ASV_ITEM_TYPES else ():
            require(f'an entry of "{key}"', item, *_ASV_ITEM_TYPES[key])
        if key != "crucible" and difflib.get_close_matches(key.lower(), ["crucible"], cutoff=0.7):
            raise CrucibleError(f'{path}: unknown key {key!r:.60}; did you mean "crucible"?')
    for key in document.get("matrix", {}).keys() & {"req", "env", "env_nobuild"}:
        require(f'"{key}" in "matrix"', document["matrix"][key], dict, "an object")
    if document.get("version", 1) != 1:
        raise CrucibleError(f'{path}: "version" is that of asv\'s config format, and must be 1')


def _parse(path: Path) -> dict[str, Any]:
    import json5

    try:
        # Through json, which joins an escaped surrogate pair into its one character.
        document = json.loads(json.dumps(json5.loads(read_text(path, MAX_CONFIG_BYTES))))
    except RecursionError as error:
        raise CrucibleError(f"{path}: nested too deeply") from error
    except ValueError as error:
        cause = str(error).replace("<string>:", "line ")
        raise CrucibleError(f"{path}: syntax error, {cause}; fix the file there") from error
    if not isinstance(document, dict):
        raise CrucibleError(f"{path}: must hold one JSON object, in braces")
    return document


def parse_settings(section: Any, file: str) -> Settings:
    where = f'{file}, in "crucible"'
    if section is None:
        return Settings()
    if not isinstance(section, dict):
        raise CrucibleError(f'{file}: "crucible" must be an object, such as {{"rounds": 8}}')
    _refuse_unknown_keys(section, Settings, where)
    values = {key: value for key, value in section.items() if value is not None}
    for key in values.keys() & OPTION_NAMES:
        check_option(key, values[key], where)
    if not isinstance(values.get("templates", ""), str):
        raise CrucibleError(f"{where}: templates must be the name of a folder")
    if not isinstance(build := values.get("build", ""), str) or "\0" in build:
        raise CrucibleError(f'{where}: write build as one shell command, such as "make -j8"')
    parsers: dict[str, Callable[[Any, str], object]] = {
        "higher_is_better": _pattern,
        "accepted": _accepted,
        "timers": parse_timer,
        "scripts": _command,
        "pytest": _command,
        "commands": _command,
    }
    for key, parse_item in parsers.items():
        items = values.get(key, [])
        if not isinstance(items, list):
            raise CrucibleError(f"{where}: {key} must be a list")
        values[key] = tuple(parse_item(item, f"{where}, in {key}") for item in items)
    if "fail_on" in values:
        values["fail_on"] = parse_gates(values["fail_on"], f"{where}: fail_on")
    return Settings(**values)


def parse_gates(names: Any, where: str) -> tuple[str, ...]:
    if not (
        isinstance(names, list) and names and all(name in (*FAIL_ON_NAMES, "all") for name in names)
    ):
        choices = f"{', '.join(FAIL_ON_NAMES)} or all"
        raise CrucibleError(f"{where} is {names!r:.60}, but must list one or more of {choices}")
    return tuple(names)


def _refuse_unknown_keys(section: dict[str, Any], shape: Any, where: str) -> None:
    known = [field.name for field in fields(shape)]
    for key in section:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.7)
            hint = f"did you mean {close[0]}? " if close else ""
            raise CrucibleError(
                f"{where}: unknown key {key!r:.60}; {hint}The keys are {', '.join(known)}"
            )


def _pattern(item: Any, where: str, compile_: Callable[[str], object] = re.compile) -> str:
    try:
        compile_(item)
        return str(item)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise CrucibleError(f"{where}: {item!r:.60} is no regular expression: {error}") from error


def _command(item: Any, where: str) -> str:
    if not isinstance(item, str) or "\0" in item:
        raise CrucibleError(f'{where}: write {item!r:.60} as one text, such as "bench/a.py --fp16"')
    return item


def parse_timer(item: Any, where: str) -> str:
    if not (isinstance(item, str) and re.fullmatch(r"\w+(\.\w+)+", item)):
        raise CrucibleError(f'{where}: write {item!r:.60} as "package.module.function"')
    return item


def _accepted(item: Any, where: str) -> Accepted:
    if not isinstance(item, dict):
        raise CrucibleError(f'{where}: write each entry as {{"commit": "...", "reason": "..."}}')
    _refuse_unknown_keys(item, Accepted, where)
    commit, reason = item.get("commit"), item.get("reason")
    if not isinstance(commit, str) or not re.fullmatch("[0-9a-fA-F]{7,64}", commit):
        raise CrucibleError(f"{where}: commit must be at least 7 digits of a hash, in quotes")
    if not isinstance(reason, str) or not reason.strip():
        raise CrucibleError(f"{where}: the entry for {commit} needs a reason")
    benchmark = _pattern(item.get("benchmark", ""), where, compile_pattern)
    return Accepted(commit.lower(), reason, benchmark)
