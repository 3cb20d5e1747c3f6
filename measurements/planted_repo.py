"""Generates a repository of GPU operations, each with one fault that a commit can plant.

The sources are in `planted/`, where «a|b» is `a` at the base and `b` with the fault.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from crucible_timer.config import PLUGIN
from crucible_timer.git import git
from measurements.workload_repo import add_commit

# Each operation, with the kind of cause that should come first.
CAUSES = {
    **{"rms_norm": "spills", "scale": "shape", "relax": "argument", "gelu": "code"},  # Triton
    **{"matmul": "code", "swish": "copy", "shift": "argument", "square": "host"},
    **{"clamp": "sync", "negate": "recompile"},
    **{"silu": "kernels", "row_sums": "copy", "padded": "input"},  # torch's operations
    **{"attention": "kernels", "normalize": "sync"},
    **{"cuda_triple": "shape", "cuda_roots": "code", "cuda_window": "spills"},  # an extension
    **{"cuda_chase": "registers", "cuda_counted": "input"},
}
# These change another cost than time, which `--fail-on` names.
OTHER_COSTS = {"halve": "peak_memory", "double": "answer"}
# These change what a record might not show.
HIDDEN = ("cuda_counted", "cuda_table", "cuda_constant", "cuda_cache", "graph", "streams")

_SOURCES = Path(__file__).with_name("planted")
_CONFIG = {
    **{"version": 1, "project": "ops", "repo": ".", "branches": ["main"], "plugins": [PLUGIN]},
    **{"environment_type": "overlay", "env_dir": ".asv/env", "results_dir": ".asv/results"},
}


def make_repo(root: Path, names: Sequence[str], rows: Sequence[int]) -> str:
    """Gives the base commit."""
    root.mkdir(parents=True)
    git(root, "init", "--initial-branch=main")
    files = {
        ".gitignore": ".asv/\n__pycache__/\n",
        "asv.conf.json": json.dumps(_CONFIG),
        "benchmarks/__init__.py": "",
        "benchmarks/bench.py": _source("benchmark.py").format(names=list(names), rows=list(rows)),
        "ops/__init__.py": "",
    }
    return add_commit(root, files | sources(names, faulty=()), "Add the operations")


def sources(names: Sequence[str], faulty: Collection[str], comment: bool = False) -> dict[str, str]:
    """The extension's faults come all together. `comment` adds a line above each file."""
    files = {}
    for name in names:
        in_extension = name.startswith("cuda_")
        for file in ("kernels.cu", "extension.py") if in_extension else (f"{name}.py",):
            text = re.sub("«([^|]*)\\|([^»]*)»", r"\2" if name in faulty else r"\1", _source(file))
            remark = f"{'//' if file.endswith('.cu') else '#'} A comment.\n" if comment else ""
            files[f"ops/{file}"] = remark + text
        if in_extension:
            files["setup.py"] = _source("setup.py")
    return files


def check(
    root: Path, *arguments: str, environ: Mapping[str, str] = {}
) -> tuple[dict[str, Any], str, float]:
    """The verdicts, what was printed, and the seconds that the whole command took.

    With TIME_SPENT set to a folder, it also says where the time went, and keeps the rounds there.
    """
    path, folder = root.with_suffix(".json"), os.environ.get("TIME_SPENT")
    module = "measurements.time_spent" if folder else "crucible_timer"
    command = [sys.executable, "-m", module, "check", *arguments, "--json", str(path)]
    kept = {"RUNS_FILE": f"{folder}/{root.name}-{time.time():.0f}.pickle"} if folder else {}
    path.unlink(missing_ok=True)
    began = time.perf_counter()
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": None if folder else subprocess.PIPE}
    done = subprocess.run(
        command, cwd=root, text=True, env={**os.environ, **environ, **kept}, **pipes
    )
    seconds = time.perf_counter() - began
    if not path.exists():
        sys.exit(done.stdout + (done.stderr or ""))
    progress = "" if folder else done.stderr.splitlines()[-1]
    return json.loads(path.read_text()), done.stdout + progress, seconds


def operation_of(case: dict[str, Any]) -> str:
    return str(case["params"][0]).strip("'")


def _source(name: str) -> str:
    return (_SOURCES / f"{name}.in").read_text(encoding="utf-8")
