"""Inside a worker: running a script in its copy, as Python or pytest would."""

import contextlib
import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path

from crucible_timer.sides.isolation.redirects import protect_users_files
from crucible_timer.suites.copies import spec_in
from crucible_timer.suites.scripts.as_main import run_as_main
from crucible_timer.suites.scripts.script import Script
from crucible_timer.suites.scripts.session import Listener, Session
from crucible_timer.suites.scripts.stand_ins import helpers, own_timers, perf_report
from crucible_timer.suites.tracebacks import explain
from crucible_timer.timing.generators import seed_generators, seed_on_import

NEVER_BUILT = re.compile(r"tests?|bench\w*")
_STAND_INS = "  If that is about a time: a helper gives back the base's time, or a stand-in"


class Finished(BaseException):
    """Ends a script that has no more to give."""


def run_script(script: Script, root: Path, timers: Sequence[str], listener: Listener) -> str | None:
    """Run the script once in this process, and return why it crashed, if it did."""
    protect_users_files(root)
    session = Session(script.title, root, listener)
    folders = [] if script.is_pytest else [root / script.import_root]
    sys.path[:0] = map(str, dict.fromkeys([*folders, root]))
    sys.meta_path.insert(0, _CopyFinder(root, folders))
    helpers.install(session)
    own_timers.install(session, timers)
    perf_report.install(session)
    seed_on_import()
    (root / script.folder).mkdir(parents=True, exist_ok=True)
    os.environ["PWD"] = str(root / script.folder)
    with contextlib.suppress(Finished):
        if script.is_pytest:
            from crucible_timer.suites.scripts.under_pytest import run_pytest

            with contextlib.chdir(root / script.folder):
                return run_pytest(session, script.arguments)
        crash, calls = _run_once(session, script, timers), session.calls
        if crash and session.has_left_out:  # it may need what a call does, or a table
            session.start(is_thorough=True)
            again = _run_once(session, script, timers)
            return again if session.calls >= calls or not again else crash
        return crash
    return None


def _run_once(session: Session, script: Script, timers: Sequence[str]) -> str | None:
    file = str(session.root / script.paths[0])
    sys.argv = [file, *script.arguments]
    seed_generators()
    try:
        with contextlib.chdir(session.root / script.folder):
            decorators = own_timers.decorators_in(script.paths[0], session, timers)
            run_as_main(file, script.module, decorators, session.listener.imports_are_done)
    except BaseException as error:
        if not session.ended and not (isinstance(error, SystemExit) and not error.code):
            why = explain(error)
            if isinstance(error, AssertionError) and session.calls:
                why += f"\n{_STAND_INS}"
            return why
    if session.ended:
        raise session.ended
    return None


class _CopyFinder:
    """Imports a script's helpers ahead of the build's modules of that name, and Python's `test`."""

    def __init__(self, root: Path, folders: Sequence[Path]) -> None:
        self._root, self._folders = root, folders

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if path is not None:
            return None
        places = [folder for folder in self._folders if (folder / f"{name}.py").is_file()]
        if NEVER_BUILT.fullmatch(name):
            places += [one for one in (*self._folders, self._root) if (one / name).is_dir()]
        return spec_in(places[0], name) if places else None
