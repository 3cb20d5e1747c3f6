"""Python runs this as it starts, in every process of a program that is being measured."""

import importlib.machinery
import importlib.util
import os
import sys


def _run(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info >= (3, 11) and "CRUCIBLE_RUN" in os.environ:
        # By location, since this Python may have another crucible_timer, or none.
        init = os.path.normpath(os.path.join(here, "..", "..", "..", "__init__.py"))
        _run(importlib.util.spec_from_file_location("crucible_timer", init))
        importlib.import_module("crucible_timer.suites.programs.agent").start()
    _run(importlib.machinery.PathFinder.find_spec("sitecustomize"))  # the one that this hides


if __name__ == "sitecustomize":
    _start()
