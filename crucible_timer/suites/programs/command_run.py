"""Inside a worker: one run of a command, in its commit's copy."""

import fcntl
import json
import os
import pickle
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from crucible_timer.files import temporary_folder
from crucible_timer.model.program import ProgramRun
from crucible_timer.processes import STRICT_SHELL
from crucible_timer.sides.checkout import stamps_in
from crucible_timer.sides.isolation.redirects import protect_users_files
from crucible_timer.suites.programs import agent
from crucible_timer.suites.programs.commands import Command
from crucible_timer.timing import source_lines

_STARTUP = Path(__file__).with_name("startup")
_POLL_S = 0.02


def run_command(
    command: Command, root: Path, surveys: bool, take_gpu: Callable[[], object] | None
) -> ProgramRun | str:
    """Run the command once. Returns what it did, or why it failed.

    With `take_gpu`, the program waits for that when it first uses the GPU, and its clock stops.
    """
    stamps = stamps_in(root) if surveys else {}
    with temporary_folder() as folder, (folder / agent.GATE).open("wb") as gate:
        protect_users_files(root, folder)
        (root / command.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(root / command.folder)
        environ = _environ(command, root, folder, surveys)
        fcntl.flock(gate, fcntl.LOCK_EX if take_gpu else fcntl.LOCK_UN)
        began = time.monotonic()
        program = subprocess.Popen([*STRICT_SHELL, command.within(root)], env=environ)
        if take_gpu:
            while program.poll() is None and not (folder / agent.WAITING).exists():
                time.sleep(_POLL_S)
            if program.returncode is None:
                stopped = time.monotonic()
                take_gpu()
                began += time.monotonic() - stopped
            fcntl.flock(gate, fcntl.LOCK_UN)
        if status := program.wait():
            name = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else None
            return f"it exits with {name or f'status {status}'}"
        run = ProgramRun(wall_s=time.monotonic() - began)
        if (refusal := folder / agent.REFUSAL).exists():
            return refusal.read_text(encoding="utf-8")
        for report in sorted(folder.glob(f"*{agent.REPORT}")):
            run.add(pickle.loads(report.read_bytes()))
        if any(folder.glob(f"*{agent.UNFINISHED}")):
            run.gaps.add("the work of a process that was killed, or that outlived the command")
    changed = (stamps_in(root).items() - stamps.items()) if surveys else ()
    # Hidden files are the caches of tools, such as pytest and its plugins.
    run.writes_files = any("/." not in f"/{name}" for name, _ in changed)
    return run


def _environ(command: Command, root: Path, folder: Path, surveys: bool) -> dict[str, str]:
    told = {"folder": str(folder), "root": str(root), "surveys": surveys, "script": command.script}
    paths = filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])
    return {
        "PYTHONHASHSEED": "0",
        **os.environ,
        "PWD": str(root / command.folder),
        "PYTHONPATH": os.pathsep.join(paths),
        agent.VARIABLE: json.dumps({**told, "provides": sorted(source_lines.project_modules)}),
    }
