"""The whole product on a generated history, through the real `asv run` and `asv publish`."""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.config import CONFIG_NAMES, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.report import Change, ReportSetup, State, analyse
from crucible_timer.scaffold.demo import write_demo
from crucible_timer.timing.context import describe_context
from crucible_timer.timing.sampler import why_no_gpu


@dataclass(frozen=True)
class Demo:
    """The demo's commits, the changes that were found, and its report."""

    subjects: dict[str, str]  # by hash, oldest first
    changes: list[Change]
    report: Path


def run_demo(folder: Path | None, say: Callable[[str], None]) -> Demo:
    folder = (folder or Path(tempfile.mkdtemp(prefix="crucible-demo-"))).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CrucibleError(f"{folder} is not an empty folder; name a new one, or none")
    gpu = None if why_no_gpu() else describe_context().gpu
    subjects = write_demo(folder, use_triton=bool(gpu and importlib.util.find_spec("triton")))
    timed_by = f"CUDA events on {gpu}" if gpu else "CPU timing, as there is no GPU"
    say(f"Measuring the {len(subjects)} commits of {folder} with `asv run` ({timed_by}).")
    _run_asv(folder, "run", "--show-stderr", "ALL")
    say("Building the report with `asv publish`.")
    _run_asv(folder, "publish")
    loaded = load_config(folder / CONFIG_NAMES[0])
    found = analyse(ReportSetup.from_config(loaded)).changes
    changes = [change for change in found if change.state is not State.REFUTED]
    report = loaded.folder("html_dir", "html") / "crucible" / "index.html"
    return Demo(subjects, changes, report)


def _run_asv(folder: Path, command: str, *arguments: str) -> None:
    """Run an asv command. Its output would bury the result, so it is shown only on a failure."""
    config = ["--config", str(folder / CONFIG_NAMES[0])]
    done = subprocess.run(
        [sys.executable, "-m", "asv", command, *arguments, *config],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        raise CrucibleError(f"`asv {command}` failed in {folder}:\n{done.stdout.rstrip()}")
