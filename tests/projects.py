"""Real git repositories with real asv configs, whose kernels take a scripted time."""

import contextlib
import copy
import io
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

from crucible_timer.cli import main
from crucible_timer.git import git
from crucible_timer.store.runs import find_runs
from tests.forked import Forked, whole_lines

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "kern"
version = "1.0"
[tool.setuptools]
packages = ["kern"]
"""

# It reports the time that the commit states, give or take 0.1%, whatever this machine's speed.
SCRIPTED = """
import random

class Suite:
    clock = "host"
    number = 1
    params = [1, 2]
    param_names = ["n"]

    def setup(self, n):
        import kern
        self.seconds = kern.SECONDS * n

    def time_kernel(self, n, loops):
        return loops * self.seconds * random.SystemRandom().uniform(0.999, 1.001)
"""
ONE, TWO = "bench.Suite.time_kernel(1)", "bench.Suite.time_kernel(2)"
# For a test whose rounds are too few for a verdict, and which is about something else.
UNLESS_WORSE = {"fail_on": ["time", "host_time", "peak_memory", "answer"]}


class Project:
    """A plain folder with a package `kern`, and a suite in benchmarks/bench.py."""

    def __init__(self, root: Path, suite=SCRIPTED, **config):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.results_dir = root / ".asv" / "results"
        git(root, "init", "--initial-branch=main")
        self.write({".gitignore": ".asv/\n__pycache__/\n", "benchmarks/__init__.py": ""})
        self.write({"benchmarks/bench.py": suite})
        self.configure(**config)

    def configure(self, **config):
        defaults = {
            "version": 1,
            "project": "kern",
            "repo": ".",
            "plugins": [".crucible_timer.asv_plugin"],
            "environment_type": "overlay",
            "env_dir": ".asv/env",
            "results_dir": ".asv/results",
            "html_dir": ".asv/html",
        }
        self.write({"asv.conf.json": json.dumps(defaults | config, indent=2)})

    def copy_to(self, root):
        """With its results, but not its environments."""
        shutil.copytree(self.root, root, ignore=shutil.ignore_patterns("env", "html"))
        made = copy.copy(self)
        made.root, made.results_dir = root, root / ".asv" / "results"
        return made

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text), encoding="utf-8")

    def commit(self, seconds=None, files=None, subject="Change"):
        if seconds is not None:
            self.write({"kern/__init__.py": f"SECONDS = {seconds!r}\n"})
        self.write(files or {})
        git(self.root, "add", "--all")
        git(self.root, "commit", "--allow-empty", "-m", subject)
        return git(self.root, "rev-parse", "HEAD")

    def start(self, module, *args, environ=None, python=sys.executable, **options):
        return subprocess.Popen(
            [python, "-m", module, *map(str, args)],
            cwd=self.root,
            env=os.environ | (environ or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            **options,
        )

    def fork(self, module, *args, environ=None, **options):
        """Like `start`, but with the imports already done, where that makes no difference."""
        environ = os.environ | (environ or {})
        # These take effect only when Python starts.
        if (
            options.keys() - {"preexec_fn"}
            or environ.keys() & {"PYTHONPATH", "LD_LIBRARY_PATH"}
            or environ.get("LC_ALL") == "C"
        ):
            return self.start(module, *args, environ=environ, **options)
        return Forked(module, list(map(str, args)), self.root, environ, **options)

    def start_asv(self, *args, **options):
        return self.fork("asv", *args, **options)

    def asv(self, *args, status=0, **options):
        return finish(self.start_asv(*args, **options), status)

    def crucible(self, *args, status=0, environ=None):
        """The command, run in this process."""
        printed = io.StringIO()
        with (
            mock.patch.dict(os.environ, environ or {}),
            mock.patch.object(sys, "argv", ["crucible-timer", *map(str, args)]),
            whole_lines,
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(printed),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        assert ended.value.code == status, printed.getvalue()
        return printed.getvalue()

    def crucible_process(self, *args, status=0, **options):
        return finish(self.start("crucible_timer", *args, **options), status)

    def run_of(self, commit):
        (run,) = find_runs(self.results_dir, commit)
        return run

    def cases(self, commit):
        return self.run_of(commit).cases


def finish(process, status=0):
    """The process's output, once it has ended with that status."""
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output
