"""Joining a Dask cluster, or starting one with a worker for each visible GPU."""

import contextlib
import itertools
import logging
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, LocalCluster
from distributed.comm import get_address_host_port, inproc

from crucible_timer.errors import CrucibleError
from crucible_timer.timing.cuda import driver

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_LOOPBACK = "127.0.0.1"
_NOISY = ("distributed", "tornado", "asyncio")
_CLIENT_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}  # the repository
_LOCAL_SETTINGS = {
    # Polling NVML and sampling stacks would go on beside every measurement.
    "distributed.diagnostics.nvml": False,
    "distributed.worker.profile.enabled": False,
    # Dask always opens an HTTP port. It gets nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The workers share this process, so they stall only when it does, as after Ctrl-Z.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.comm.require-encryption": False,
}


@dataclass(frozen=True)
class Cluster:
    client: Any
    is_local: bool
    environs: Mapping[str, Mapping[str, str]]  # by a worker's address, what to set for its agent


class _Client(Client):
    def __init__(self, address: str) -> None:
        try:
            super().__init__(address, set_as_default=False, direct_to_workers=False)
        except BaseException:
            self.status = "closed"  # or its __del__ waits a minute, and ends in a traceback
            raise


def open_cluster(address: str | None) -> contextlib.AbstractContextManager[Cluster]:
    _silence_dask()
    return _start() if address is None else _join(address)


def _silence_dask() -> None:
    """Turn off Dask's logging.

    Ctrl-C cuts Dask's calls short, and it logs their tracebacks as late as the process's exit. Its
    own `silence_logs` ends with the cluster. A fault that matters reaches us as an exception.
    """
    names = [name for name in logging.root.manager.loggerDict if name.startswith(_NOISY)]
    for logger in map(logging.getLogger, {*_NOISY, *names}):  # several have a handler of their own
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", module="|".join(_NOISY))


def visible_gpus() -> list[str]:
    """For each GPU that CUDA shows, the value of CUDA_VISIBLE_DEVICES that shows it alone."""
    if not driver.has_gpu():
        return []
    listed = os.environ[_VISIBLE].split(",") if _VISIBLE in os.environ else itertools.count()
    found = []
    with contextlib.suppress(driver.DriverError):  # CUDA ignores all after an invalid entry
        for index, entry in enumerate(listed):
            driver.device_uuid(index)
            found.append(str(entry).strip())
    return found


@contextlib.contextmanager
def _join(address: str) -> Iterator[Cluster]:
    with dask.config.set(_CLIENT_SETTINGS):
        try:
            get_address_host_port(address)  # Dask would fill in what a malformed one lacks
            client = _Client(address)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise CrucibleError(
                f"cannot join a Dask scheduler at {address!r}: {error}; check the address that "
                "`dask scheduler` printed, such as tcp://HOST:8786, and Dask's TLS settings"
            ) from error
        with client:
            yield Cluster(client, False, {})


@contextlib.contextmanager
def _start() -> Iterator[Cluster]:
    """Start a local cluster.

    The workers are threads, as agents do the work. So no port takes tasks, from any user.
    """
    environs = [{_VISIBLE: gpu} for gpu in visible_gpus()] or [{}]
    inproc.global_manager._ip = _LOOPBACK  # only a label, for which Dask would seek a route out
    with (
        tempfile.TemporaryDirectory(prefix="crucible-dask-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({**_CLIENT_SETTINGS, **_LOCAL_SETTINGS, "temporary-directory": scratch}),
        LocalCluster(
            n_workers=len(environs),
            threads_per_worker=1,
            processes=False,
            protocol="inproc://",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            worker_dashboard_address=f"{_LOOPBACK}:0",
            memory_limit=0,
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        addresses = [worker.address for worker in local.workers.values()]
        yield Cluster(client, True, dict(zip(addresses, environs, strict=True)))
