"""A small git history whose commits really change two kernels."""

import json
import os
from pathlib import Path

from crucible_timer.config import CONFIG_NAMES, PLUGIN
from crucible_timer.git import OUR_NAME, git
from crucible_timer.scaffold.rendering import render_template

# A shared CPU drifts far more than a GPU does, and the changes made for it are far larger.
_CPU_THRESHOLDS = {"min_effect": 0.5, "margin": 0.9}
# The user's hooks, signing and ignore rules are not meant for this repository.
_PLAIN_GIT = {
    **OUR_NAME,
    **dict.fromkeys(("GIT_CONFIG_GLOBAL", "HOME", "XDG_CONFIG_HOME"), os.devnull),
    "GIT_CONFIG_NOSYSTEM": "1",
}


def write_demo(folder: Path, use_triton: bool) -> dict[str, str]:
    """Make the repository, and give each commit's subject by its hash, oldest first."""

    def kernels(*features: str) -> dict[str, str]:
        template = f"demo/{'triton' if use_triton else 'torch'}_kernels.py.jinja"
        chosen = {name: name * (name in features) for name in ("records_peaks", "fused")}
        return {"demo_kernels.py": render_template(template, **chosen)}

    config = {
        "version": 1,
        "project": "demo",
        "repo": ".",
        "branches": ["main"],
        "plugins": [PLUGIN],
        "environment_type": "overlay",
        "env_dir": ".asv/env",
        "results_dir": ".asv/results",
        "html_dir": ".asv/html",
        "crucible": {} if use_triton else _CPU_THRESHOLDS,
    }
    history = {
        "Add two elementwise kernels": {
            CONFIG_NAMES[0]: json.dumps(config, indent=2) + "\n",
            ".gitignore": ".asv/\n__pycache__/\n",
            "benchmarks/__init__.py": "",
            "benchmarks/kernels.py": render_template("demo/benchmarks.py.jinja"),
            **kernels(),
        },
        "Record peak values in scale_add": kernels("records_peaks"),
        "Describe the kernels in a README": {"README.md": "Two elementwise kernels.\n"},
        "Fuse the ReLU into the add": kernels("records_peaks", "fused"),
    }
    (folder / "benchmarks").mkdir(parents=True)
    git(folder, "init", "--initial-branch=main", environ=_PLAIN_GIT)
    subjects = {}
    for subject, files in history.items():
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        git(folder, "add", "--force", "--", *files, environ=_PLAIN_GIT)
        git(folder, "commit", "-m", subject, environ=_PLAIN_GIT)
        subjects[git(folder, "rev-parse", "HEAD")] = subject
    return subjects
