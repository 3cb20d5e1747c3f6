"""Names the hardware and software of this process, without torch and without a CUDA context."""

import platform
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from crucible_timer.model.environment import Context
from crucible_timer.model.round import Round
from crucible_timer.timing.cuda import driver, telemetry
from crucible_timer.timing.cuda.driver import Attribute

_BRAND_NOISE = re.compile(r"\((r|tm)\)|\b(nvidia|cpu|processor|\d+-core)\b|@.*")


def describe_context(index: int = 0) -> Context:
    """This process's software, and the visible device with this index.

    Starts the CUDA driver, so do not call it in a process that will fork GPU workers.
    """
    versions = {"python": platform.python_version()}
    for package in ("torch", "triton"):
        if version := _version_of(package):
            versions[package] = version
    if not driver.has_gpu():
        return Context(versions=versions, cpu=_cpu_model())
    transfers_per_s = 2 * 1e3 * driver.attribute(index, Attribute.MEMORY_CLOCK_KHZ)  # both edges
    return Context(
        gpu=driver.device_name(index),
        card=driver.device_uuid(index),
        driver=_driver_version(),
        versions={**versions, "cuda": driver.cuda_version()},
        peak_bytes_per_s=transfers_per_s * driver.attribute(index, Attribute.MEMORY_BUS_BITS) / 8
        or None,
        cpu=_cpu_model(),
    )


def with_clock_setting(context: Context, rounds: Sequence[Round]) -> Context:
    """Adds what the SM clock was pinned to. Only rounds can tell: an idle GPU's clock wanders."""
    known = [one.pinned_mhz for one in rounds if one.pinned_mhz is not None]
    if not known:
        return context
    pinned_mhz = statistics.mode(known)
    setting = f"{pinned_mhz} MHz" if pinned_mhz else "unpinned"
    return replace(context, versions={**context.versions, "SM clock": setting})


def _version_of(package: str) -> str | None:
    """The installed version first, so that the answer is the same before and after an import."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        version = getattr(sys.modules.get(package), "__version__", None)
        return str(version) if version else None


def _driver_version() -> str | None:
    return _find(r"\s(\d{3,}\.[\d.]+)\s", "/proc/driver/nvidia/version") or (
        telemetry.driver_version()
    )


def _cpu_model() -> str | None:
    return _find(r"(?m)^model name\s*:\s*(.*\S)", "/proc/cpuinfo") or platform.machine() or None


def _find(pattern: str, file: str) -> str | None:
    try:
        with Path(file).open(errors="replace") as stream:
            match = re.search(pattern, stream.read(2048))
    except OSError:
        return None
    return match[1] if match else None


def hardware_name(context: Context) -> str:
    model = context.gpu or context.cpu or platform.machine()
    words = re.findall("[a-z0-9]+", _BRAND_NOISE.sub(" ", model.lower()))
    return "-".join(words if context.gpu else ["cpu", *words])
