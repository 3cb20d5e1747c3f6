"""Runs the shell steps of a CI job as its forge would, in a shallow clone."""

import os
import re
import shlex
import subprocess
import sys

import yaml

from crucible_timer.git import git

# Stands in for the GPU: everything else is the real command.
PRETEND_GPU = """
if [ "$1" = probe ]; then echo '{"gpu_name": "pretend"}'; exit; fi
for word; do shift; [ "$word" = --require-gpu ] || set -- "$@" "$word"; done
"""


def extended(jobs, name):
    """A GitLab job, with what it inherits."""
    job = jobs[name]
    parent = extended(jobs, job["extends"]) if "extends" in job else {"variables": {}}
    return parent | job | {"variables": parent["variables"] | job.get("variables", {})}


class Runner:
    def __init__(self, folder, origin, ref, branch=None, has_gpu=True):
        self.workspace, self.temp = folder / "work space", folder / "temp"
        self.workspace.mkdir(parents=True)
        self.temp.mkdir()
        git(self.workspace, "init")
        git(self.workspace, "remote", "add", "origin", origin.as_uri())
        git(self.workspace, "fetch", "--depth=1", "origin", ref)
        git(self.workspace, "checkout", *(["-B", branch] if branch else []), "FETCH_HEAD")
        self._install(PRETEND_GPU if has_gpu else "")
        self.output = ""

    def _install(self, gpu):
        """In place of the step that installs, which test_ci_install.py runs."""
        python = shlex.quote(sys.executable)
        programs = {
            "python": f'exec {python} "$@"',
            "crucible-timer": f'{gpu}\nexec {python} -m crucible_timer "$@"',
        }
        folder = self.programs = self.workspace.with_name("work space.venv") / "bin"
        folder.mkdir(parents=True)
        for name, text in programs.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)

    def shell(self, script, environ):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "no_proxy": "127.0.0.1", **environ},
            capture_output=True,
            text=True,
            timeout=400,
        )
        self.output += done.stdout + done.stderr
        return done.returncode

    def github(self, name, context=(), environ=()):
        """The first job's steps; returns the status of each that ran, by name."""
        workflow = self._load(f".github/workflows/crucible-{name}.yml")
        job = next(iter(workflow["jobs"].values()))
        context = {
            "github.workspace": self.workspace,
            "runner.temp": self.temp,
            "matrix.machine": "ci-gpu",
            **dict(context),
        }
        statuses, succeeded = {}, set()
        for step in job["steps"]:
            if "run" not in step or "-m pip" in step["run"]:
                continue
            if "if" in step:
                runs = set(re.findall(r"steps\.(\w+)\.outcome", step["if"])) <= succeeded
            else:
                runs = not any(statuses.values())
            if not runs:
                continue
            variables = {
                key: re.sub(r"\$\{\{ (\S+) }}", lambda found: str(context[found[1]]), value)
                for key, value in (workflow["env"] | job["env"] | step.get("env", {})).items()
            }
            variables |= {"RUNNER_TEMP": str(self.temp), **dict(environ)}
            statuses[step["name"]] = self.shell(step["run"], variables)
            if statuses[step["name"]] == 0:
                succeeded.add(step.get("id"))
        return statuses

    def gitlab(self, name, environ):
        jobs = self._load(".gitlab/crucible-timer.yml")
        job = extended(jobs, f"crucible-{name}")
        script = [part for part in job["before_script"] + job["script"] if "-m pip" not in part]
        return self.shell("\n".join(script), job["variables"] | environ)

    def _load(self, path):
        return yaml.safe_load((self.workspace / path).read_text())
