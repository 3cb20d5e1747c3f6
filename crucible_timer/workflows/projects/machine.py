"""The machine's description: what `asv machine` has registered, or else its hardware."""

import platform
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json
from crucible_timer.timing.context import describe_context, hardware_name


def machine_from_hardware(name: str | None) -> dict[str, str]:
    """Describe this machine, no finer than need be: asv splits a history where a part changes."""
    if name and (Path(name).name != name or name == ".."):
        raise CrucibleError(f"the machine name {name!r} becomes a folder's; leave out / and ..")
    context = describe_context()
    return {
        "machine": name or hardware_name(context),
        "os": platform.system(),
        "arch": platform.machine(),
        "cpu": context.cpu or "",
        "gpu": context.gpu or "none: CPU timing",
    }


def registered_machine(name: str | None, file: str | None = None) -> dict[str, str] | None:
    """The entry of `asv machine`, by name or host name.

    A lone one stands for any host, as in asv.
    """
    path = Path(file) if file else Path.home() / ".asv-machine.json"
    document = read_json(path) if path.is_file() else {}
    if not isinstance(document, dict):
        raise CrucibleError(f"{path}: must hold one JSON object; run `asv machine` again")
    machines = {key: one for key, one in document.items() if isinstance(one, dict)}
    name = name or platform.node()
    if len(machines) == 1 and name == platform.node():
        return next(iter(machines.values()))
    return machines.get(name)
