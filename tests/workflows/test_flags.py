"""Released flags are frozen."""

import pytest
from typer.main import get_command

from crucible_timer.cli import build_app

FLAGS = {
    "check": "base head --bench -b --json --require-gpu --machine --config "
    "--fail-on --table --full --watch",
    "compare": "base head --bench -b --json --machine --config --fail-on --table",
    "bisect": "good bad --bench -b --config",
    "explain": "--bench -b --config",
    "confirm": "--machine --config",
    "calibrate": "--bench -b --checks --config",
}


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_keeps_its_flags(name):
    command = get_command(build_app()).commands[name]
    assert [flag for parameter in command.params for flag in parameter.opts] == FLAGS[name].split()
