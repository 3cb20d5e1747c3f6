"""A machine that nobody has named registers itself, under a name made from its hardware."""

import platform
from pathlib import Path
from typing import Any

from asv import util
from asv.machine import Machine, MachineCollection

from crucible_timer.errors import CrucibleError
from crucible_timer.timing.card import describe_context, hardware_name


def install() -> None:
    stock_load = Machine.load

    def load(machine_name: str | None = None, _path: str | None = None, **options: Any) -> Any:
        if options.get("force_interactive") or options.keys() - {"interactive"}:
            return stock_load(machine_name=machine_name, _path=_path, **options)  # `asv machine`
        machine = Machine()
        # Never saved in the home folder, which other hardware may share.
        vars(machine).update(
            registered_machine(machine_name, _path) or machine_from_hardware(machine_name)
        )
        return machine

    Machine.load = staticmethod(load)


def machine_from_hardware(name: str | None) -> dict[str, str]:
    """asv splits a history wherever one of these changes, so none is finer than it must be."""
    if name and (Path(name).name != name or name == ".."):
        raise CrucibleError(f"the machine name {name!r} becomes a folder's; leave out / and ..")
    context = describe_context()
    defaults = Machine.get_defaults()
    return {
        "machine": name or hardware_name(context),
        "os": platform.system(),
        "arch": defaults["arch"],
        "cpu": context.cpu or defaults["cpu"],
        "gpu": context.gpu or "none: CPU timing",
    }


def registered_machine(name: str | None, path: str | None = None) -> dict[str, str] | None:
    if not Path(path or MachineCollection.get_machine_file_path()).is_file():
        return None
    try:
        return MachineCollection.load(name or Machine.get_unique_machine_name(), _path=path)
    except util.UserError as error:
        if "No information stored" in str(error):
            return None
        raise
