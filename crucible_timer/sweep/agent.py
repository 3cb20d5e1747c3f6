"""The process that measures for one Dask worker.

asv needs the working directory and keeps state in its modules, so it cannot live in a worker that
has other threads, other sweeps or a started CUDA driver.
"""

import contextlib
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.errors import CrucibleError
from crucible_timer.sides.side import Environment, Side
from crucible_timer.sweep.bundle import unpack_project
from crucible_timer.sweep.requests import (
    Describe,
    Discover,
    Done,
    Failure,
    Measure,
    Prove,
    Request,
    WorkerInfo,
)
from crucible_timer.timing.context import describe_context, hardware_name
from crucible_timer.workflows.commit_run import RunOfCommits, build_ahead
from crucible_timer.workflows.confirm import try_claims
from crucible_timer.workflows.projects.project import Project


def serve(worker: Connection, scratch: Path) -> NoReturn:
    """Answer requests until told to end, or until the worker's end of the pipe closes."""
    signal.signal(signal.SIGTERM, _leave)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    try:
        threading.Thread(target=_listen, args=(worker, inbox), daemon=True).start()
        bundle = pickle.loads(inbox.get())
        # An editable install of the client's working tree must not be timed in a commit's place.
        origin = bundle.origin if os.access(bundle.origin, os.R_OK) else None
        opened = bundle.open_project(unpack_project(bundle, scratch), origin)
        del bundle
        with opened as project:
            while True:
                worker.send(_answer(project, pickle.loads(inbox.get())))
    except (CrucibleError, OSError) as error:
        sys.exit(str(error))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        shutil.rmtree(scratch, ignore_errors=True)


def _listen(worker: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(worker.recv_bytes())
    main_thread = threading.main_thread().ident
    assert main_thread
    signal.pthread_kill(main_thread, signal.SIGTERM)  # do not keep the GPU for nobody


def _leave(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit("it was told to end")


def _answer(project: Project, request: Request) -> object:
    try:
        match request:
            case Describe():
                return _describe(project, request)
            case Discover(commits):
                return list(project.select(commits, to_store=True).entries.values())
            case Measure():
                return _measure(project, request)
            case Prove(pair, claims, cases):
                return try_claims(
                    project, _environment(project, pair.env_name), cases, pair, claims
                )
    except (CrucibleError, OSError) as error:
        return Failure(str(error))
    except Exception:
        return Failure(f"internal error; please report it\n{traceback.format_exc()}")


def _describe(project: Project, request: Describe) -> WorkerInfo:
    context = describe_context()
    # On a cluster, the home folder's machine file may describe any host that shares it.
    by_hardware = not (request.is_local or request.machine_name)
    machine = project.describe_machine(request.machine_name, by_hardware)
    environments = tuple(env.spec for env in project.environments)
    return WorkerInfo(context, hardware_name(context), machine, environments)


def _measure(project: Project, request: Measure) -> Done:
    began, commits = time.monotonic(), request.commits
    env = _environment(project, request.env_name)
    if len(commits) > 1:
        commits = tuple(
            build_ahead(project.engine, env, commits) if env.keeps_sides_apart() else ()
        )
        commits = commits or request.commits[:1]
    sides = {commit: Side(env, commit) for commit in commits}
    run = RunOfCommits(project.engine, project.repo, sides, request.cases, in_full=())
    setup_s = time.monotonic() - began
    with contextlib.closing(run), lock_gpu(run.context, print) as lock:
        began = time.monotonic()
        run.take(lock)
        measured = {commit: run.results(commit) for commit in commits}
        return Done(measured, run.proofs(), setup_s + time.monotonic() - began)


def _environment(project: Project, name: str) -> Environment:
    (env,) = [env for env in project.environments if env.spec.name == name]
    return env


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
