"""The whole product on a generated history, through the real `asv run` and `asv publish`."""

import importlib.util
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from crucible_timer.config import CONFIG_NAMES, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.report import Change, ReportSetup, analyse
from crucible_timer.scaffold.demo import write_demo
from crucible_timer.timing.card import describe_context
from crucible_timer.timing.sampler import why_no_gpu


@dataclass(frozen=True)
class Demo:
    subjects: dict[str, str]  # by hash, oldest first
    changes: list[Change]
    gpu: str | None
    folder: Path
    report: Path


def run_demo(folder: Path | None) -> Demo:
    folder = (folder or Path(tempfile.mkdtemp(prefix="crucible-demo-"))).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CrucibleError(f"{folder} is not an empty folder; name a new one, or none")
    gpu = None if why_no_gpu() else describe_context().gpu
    subjects = write_demo(folder, use_triton=bool(gpu and importlib.util.find_spec("triton")))
    # A shared CPU changes speed from second to second. Taking turns lays that on all commits alike.
    taking_turns = [] if gpu else ["--interleave-rounds"]
    for arguments in (["run", "--show-stderr", *taking_turns, "ALL"], ["publish"]):
        print(f"$ asv {' '.join(arguments)}", flush=True)
        config = ["--config", str(folder / CONFIG_NAMES[0])]
        if subprocess.run([sys.executable, "-m", "asv", *arguments, *config]).returncode:
            raise CrucibleError(f"`asv {arguments[0]}` failed in {folder}; its output is above")
    loaded = load_config(folder / CONFIG_NAMES[0])
    changes = list(analyse(ReportSetup.from_config(loaded)).changes)
    report = loaded.folder("html_dir", "html") / "crucible" / "index.html"
    return Demo(subjects, changes, gpu, folder, report)
