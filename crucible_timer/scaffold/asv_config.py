"""The asv.conf.json that `init` writes, or completes."""

import json
import os
import re
from pathlib import Path
from typing import Any

from crucible_timer.config import CONFIG_NAMES, PLUGIN, Config, Runnables, Settings, find_config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import GitError, git, main_branch
from crucible_timer.scaffold.config_edit import add_keys, add_to_list
from crucible_timer.scaffold.layout import Layout, choose_benchmark_dir

_PUBLIC_REMOTE = re.compile(r"[@/](github\.com|gitlab\.com)[:/]([\w./-]+?)(?:\.git)?/?$")
_LONGEST_VALUE = 80
_BOM_ENCODINGS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def find_existing(start: Path, root: Path) -> Path | None:
    """The repository's config, which many asv projects keep in a folder such as benchmarks/."""
    if nearest := find_config(start):
        return nearest
    patterns = [f":(glob)*/{name}" for name in CONFIG_NAMES]
    listed = git(root, "ls-files", "-z", "-co", "--exclude-standard", "--", *patterns)
    found = [name for name in listed.split("\0") if (root / name).is_file()]
    if len(found) > 1:
        raise CrucibleError(
            f"found {' and '.join(found)}; run init in the folder of the one to use"
        )
    return root / found[0] if found else None


def new_config(root: Path, project: Layout, programs: Runnables) -> tuple[Config, bytes]:
    listed = {key: texts for key, texts in vars(programs).items() if texts}
    values = {
        "version": 1,
        "project": project.name,
        "repo": ".",
        "repo_subdir": project.subdir,
        "branches": [main_branch(root)],
        "show_commit_url": _commit_url(root),
        "plugins": [PLUGIN],
        "environment_type": "overlay",
        "benchmark_dir": choose_benchmark_dir(root),
        **{f"{name}_dir": f".asv/{name}" for name in ("env", "results", "html")},
        "crucible": {"fail_on": ["all"], **listed},
    }
    values = {key: value for key, value in values.items() if value}
    # ASCII, so that it reads the same in every locale.
    lines = ",\n".join(f'    "{key}": {_spelled(value)}' for key, value in values.items())
    config = Config(root / CONFIG_NAMES[0], values, Settings(**listed))
    return config, f"{{\n{lines}\n}}\n".encode()


def _spelled(value: object) -> str:
    """A value as JSON. A long one has a line for each item, so that one is easily deleted."""
    is_short = len(text := json.dumps(value)) <= _LONGEST_VALUE
    return text if is_short else json.dumps(value, indent=4).replace("\n", "\n    ")


def completed_config(config: Config, root: Path) -> bytes:
    """The file with what it lacks, in its own encoding."""
    needed: dict[str, Any] = {
        "version": 1,
        "repo": os.path.relpath(root, config.path.parent),
        "branches": [main_branch(root)],
    }
    # These two ask for environments that the overlay does not build.
    if not config.asv.get("matrix") and not config.asv.get("pythons"):
        needed["environment_type"] = "overlay"
    data = config.path.read_bytes()
    encoding = _encoding(data)
    text = data.decode(encoding)
    if PLUGIN not in config.asv.get("plugins", []):
        text = add_to_list(text, "plugins", PLUGIN)
    missing = {key: value for key, value in needed.items() if key not in config.asv}
    return add_keys(text, missing).encode(encoding)


def _encoding(data: bytes) -> str:
    """The file's encoding, in a form that keeps a BOM, so that it is written back as it was."""
    for encoding in _BOM_ENCODINGS:
        if data.startswith("\ufeff".encode(encoding)):
            return encoding
    return json.detect_encoding(data)


def _commit_url(root: Path) -> str | None:
    try:
        found = _PUBLIC_REMOTE.search(git(root, "remote", "get-url", "origin"))
    except GitError:
        return None
    return f"https://{found[1]}/{found[2]}/commit/" if found else None
