"""Runs a module in a real process of its own, forked from one that has done the slow imports."""

import atexit
import multiprocessing
import os
import runpy
import sys
import tempfile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "asv.commands.run",
        "crucible_timer.asv_plugin.continuous",
        "crucible_timer.asv_plugin.publishing",
        "crucible_timer.report",
    ]
)


def run_forked(module, args, folder, environ):
    """Its exit status and its output."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as output:
        process = _CONTEXT.Process(target=_main, args=(module, args, folder, environ, output.name))
        process.start()
        try:
            process.join(400)
        finally:
            process.kill()
        return process.exitcode, output.read()


def _main(module, args, folder, environ, output):
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environ)
    tempfile.tempdir = multiprocessing.process._parent_process = None
    multiprocessing.set_start_method("fork", force=True)
    sys.argv = [module, *args]
    sys.path.insert(0, "")
    try:
        runpy.run_module(module, run_name="__main__")
    finally:
        atexit._run_exitfuncs()
