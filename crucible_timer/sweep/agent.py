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

from crucible_timer.engine.case_run import FixedPlan
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.turns import take_turn
from crucible_timer.errors import CrucibleError
from crucible_timer.sides.side import Side
from crucible_timer.sweep.messages import (
    Describe,
    Discover,
    Done,
    Measure,
    Request,
    Station,
    Trouble,
)
from crucible_timer.sweep.shipment import unpack_project
from crucible_timer.timing.card import describe_context, hardware_name
from crucible_timer.workflows.project import Project


def serve(worker: Connection, scratch: Path) -> NoReturn:
    """Until it is told to end, or the worker's end closes, as it does however the worker ends."""
    signal.signal(signal.SIGTERM, _leave)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    try:
        threading.Thread(target=_listen, args=(worker, inbox), daemon=True).start()
        shipment = pickle.loads(inbox.get())
        # An editable install of the client's working tree must not be timed in a commit's place.
        origin = shipment.origin if os.access(shipment.origin, os.R_OK) else None
        opened = shipment.open_project(unpack_project(shipment, scratch), origin)
        del shipment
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
    signal.pthread_kill(main_thread, signal.SIGTERM)  # do not keep the card for nobody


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
    except (CrucibleError, OSError) as error:
        return Trouble(str(error))
    except Exception:
        return Trouble(f"internal error; please report it\n{traceback.format_exc()}")


def _describe(project: Project, request: Describe) -> Station:
    context = describe_context()
    # On a cluster, the home folder's machine file may describe any host that shares it.
    by_hardware = not (request.is_local or request.machine_name)
    machine = project.describe_machine(request.machine_name, by_hardware)
    environments = tuple(env.spec for env in project.environments)
    return Station(context, hardware_name(context), machine, environments)


def _measure(project: Project, request: Measure) -> Done:
    began = time.monotonic()
    (env,) = [env for env in project.environments if env.spec.name == request.env_name]
    measurement = Measurement(
        project.engine, [Side(env, request.commit)], request.cases, to_store=True
    )
    setup_s = time.monotonic() - began
    with contextlib.closing(measurement), take_turn(measurement.sides[0].context, print) as turn:
        began = time.monotonic()
        measurement.take(lambda case: FixedPlan(case.budget.rounds), turn)
        return Done(measurement.results(), setup_s + time.monotonic() - began)


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
