"""Runs a module in a real process of its own, forked from one that has done the slow imports."""

import atexit
import multiprocessing
import os
import runpy
import sys
import tempfile
import threading
from unittest import mock

# Where a line breaks depends on the length of the temporary paths in it.
whole_lines = mock.patch("crucible_timer.present.text._wrapped", lambda line: [line])

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "asv.commands.run",
        "crucible_timer.asv_plugin.commands.continuous",
        "crucible_timer.asv_plugin.commands.publish",
        "crucible_timer.cli.opening",
        "crucible_timer.report",
        "crucible_timer.workflows.check",
    ]
)


class Forked:
    """`python -m MODULE`, with as much of Popen's interface as the tests use."""

    def __init__(self, module, args, folder, environ, preexec_fn=None):
        ours, theirs = _CONTEXT.Pipe(duplex=False)
        with ours, theirs:
            self._process = _CONTEXT.Process(
                target=_main, args=(module, args, folder, environ, preexec_fn, theirs)
            )
            self._process.start()
            self.stdout = os.fdopen(os.dup(ours.fileno()), encoding="utf-8")
        self.pid, self.kill = self._process.pid, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def communicate(self, timeout=400):
        deadline = threading.Timer(timeout, self.kill)
        deadline.start()
        try:
            output = self.stdout.read()
            self._process.join()
        finally:
            deadline.cancel()
        return output, None


def _main(module, args, folder, environ, preexec_fn, output):
    with output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", 1, "utf-8") for stream in (1, 2))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environ)
    tempfile.tempdir = multiprocessing.process._parent_process = None
    multiprocessing.set_start_method("fork", force=True)
    sys.argv = [module, *args]
    sys.path.insert(0, "")
    if preexec_fn:
        preexec_fn()
    try:
        with whole_lines:
            runpy.run_module(module, run_name="__main__")
    finally:
        atexit._run_exitfuncs()
