"""A machine that nobody has named registers itself, under a name made from its hardware."""

from typing import Any

from asv.machine import Machine

from crucible_timer.workflows.projects.machine import machine_from_hardware, registered_machine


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
