"""A track: one machine, in one environment, along one branch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crucible_timer.report.results.commits import BranchLine
from crucible_timer.report.results.machines import hardware_name, machine_labels
from crucible_timer.report.results.points import Indices, Source


@dataclass(frozen=True, eq=False)
class Track:
    machine: str  # the host's name, or one for the hosts that took turns
    env_name: str
    line: BranchLine
    hardware: str  # the GPU or CPU, and the host
    title: str
    label: str  # the title, less what all tracks share
    aliases: Sequence[str]  # what a URL may call it; more hosts and branches only add to these
    since: tuple[float, int]  # when it first measured, and the date of its first commit

    @property
    def key(self) -> str:
        return self.aliases[0]


def _says(host: str, hardware: str) -> bool:
    """Whether a host is named after its hardware, or there is no hardware to name."""
    return re.sub(r"[\W_]", "", hardware.lower()) in re.sub(r"[\W_]", "", host.lower())


def tracks_of(
    runs: Sequence[Source], lines: Sequence[BranchLine]
) -> Iterator[tuple[Track, Indices]]:
    """Each with every run's place on its line, or -1 for a run that is no part of it."""
    labels = machine_labels(runs)
    setups = defaultdict(list)
    for number, run in sorted(enumerate(runs), key=lambda one: (one[1].date, one[1].machine)):
        setups[labels[run.machine], run.env_name].append(number)
    has_environments = len({env_name for _, env_name in setups}) > 1
    for line in lines:
        branch = [line.branch] if len(lines) > 1 else []
        for (machine, env_name), numbers in sorted(setups.items()):
            own = [runs[number] for number in numbers]
            # A run that has lost its details may not know the GPU that the others name.
            name = hardware_name(max(reversed(own), key=lambda run: bool(run.gpu)))
            is_one_host = machine == own[0].machine
            hardware = (
                f"{name} ({machine})" if is_one_host and not _says(machine, name) else machine
            )
            endings = [f" · {line.branch}"] if line is not lines[0] else ["", f" · {line.branch}"]
            hosts = dict.fromkeys(run.machine for run in own)
            track = Track(
                *(machine, env_name, line, hardware),
                title=" · ".join([hardware, env_name, *branch]),
                label=" · ".join([hardware, *([env_name] if has_environments else []), *branch]),
                aliases=[f"{host} · {env_name}{ending}" for host in hosts for ending in endings],
                since=(min(run.started_at for run in own), own[0].date),
            )
            places = np.full(len(runs), -1)
            places[numbers] = [line.places.get(run.commit, -1) for run in own]
            yield track, places
