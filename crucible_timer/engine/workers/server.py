"""An environment's server, which imports the libraries that all commits share and forks workers."""

import os
import pickle
import sys
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

import crucible_timer.engine.workers.worker  # noqa: F401  (imported here so that no worker has to)
from crucible_timer.engine.workers.forks import flush_output, serve_forks
from crucible_timer.engine.workers.imports import preload
from crucible_timer.engine.workers.messages import OUR_HASH_SEED
from crucible_timer.model.environment import Site
from crucible_timer.timing import source_lines


def serve(descriptor: int, modules: list[str]) -> NoReturn:
    os.set_inheritable(descriptor, False)
    if os.environ.pop(OUR_HASH_SEED, None):
        del os.environ["PYTHONHASHSEED"]
    preload(modules)
    host, request = serve_forks(Connection(descriptor))
    status = 1
    try:
        assert request.site and request.job
        _enter(request.site)
        pickle.loads(request.job)(host)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        flush_output()
        os._exit(status)


def _enter(site: Site) -> None:
    os.environ.update(site.environ)
    sys.path += site.last_paths
    source_lines.project_modules = site.provides
    if site.guard:
        sys.modules[site.guard].activate()
