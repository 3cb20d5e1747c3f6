"""Sorting runs into tracks: one machine, in one environment, along one branch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crucible_timer.report.results.commits import BranchLine
from crucible_timer.report.results.points import Indices, RunInfo

_COMMITS_OF_A_JOB = 2  # a head and its base


@dataclass(frozen=True, eq=False)
class Track:
    """One machine's results in one environment along one branch, with its names on a page."""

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


def _is_named_after(host: str, hardware: str) -> bool:
    """Whether a host is named after its hardware, or there is no hardware to name."""
    return re.sub(r"[\W_]", "", hardware.lower()) in re.sub(r"[\W_]", "", host.lower())


def tracks_of(
    runs: Sequence[RunInfo], lines: Sequence[BranchLine]
) -> Iterator[tuple[Track, Indices]]:
    """Each track, with every run's place on its line, or -1 for a run that is no part of it."""
    labels = _machine_labels(runs)
    setups = defaultdict(list)
    for number, run in sorted(enumerate(runs), key=lambda one: (one[1].date, one[1].machine)):
        setups[labels[run.machine], run.env_name].append(number)
    has_environments = len({env_name for _, env_name in setups}) > 1
    for line in lines:
        branch = [line.branch] if len(lines) > 1 else []
        for (machine, env_name), numbers in sorted(setups.items()):
            own = [runs[number] for number in numbers]
            # A run that has lost its details may not know the GPU that the others name.
            name = _hardware_name(max(reversed(own), key=lambda run: bool(run.gpu)))
            is_one_host = machine == own[0].machine
            hardware = (
                f"{name} ({machine})"
                if is_one_host and not _is_named_after(machine, name)
                else machine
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


def _machine_labels(runs: Sequence[RunInfo]) -> dict[str, str]:
    """The name to show for each host. CI runners of one kind share a name, and so a history."""
    commits: dict[str, set[str]] = defaultdict(set)
    hardware: dict[str, tuple[str, ...]] = {}
    for run in runs:
        commits[run.machine].add(run.commit)
        hardware[run.machine] = _hardware(run)
    kinds: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for host, kind in hardware.items():
        kinds[kind].append(host)

    labels = {host: host for host in commits}
    for (gpu, cpu, *_), hosts in kinds.items():
        if (gpu or cpu) and _are_one_pool([commits[host] for host in hosts]):
            labels |= dict.fromkeys(hosts, f"{gpu or cpu} ({len(hosts)} hosts like {min(hosts)})")
    return labels


def _hardware_name(run: RunInfo) -> str:
    """The GPU, or else the CPU. Empty where the results name neither."""
    gpu, cpu, *_ = _hardware(run)
    return gpu or cpu


def _are_one_pool(commits_of_hosts: list[set[str]]) -> bool:
    """Whether these hosts measured different commits, as CI runners do, and not the same ones."""
    hosts, most = len(commits_of_hosts), max(map(len, commits_of_hosts))
    distinct = len(set().union(*commits_of_hosts))
    if hosts <= 2:  # these may well be two machines that the user tells apart
        return most <= _COMMITS_OF_A_JOB and most < distinct
    repeats = sum(map(len, commits_of_hosts)) - distinct
    return repeats < min(hosts, distinct) or 2 * most <= distinct


def _hardware(run: RunInfo) -> tuple[str, ...]:
    """What identifies a run's hardware. Memory is left out, as it varies between boots of a VM."""
    gpu, *rest = (run.params.get(key, "") for key in ("gpu", "cpu", "arch", "num_cpu"))
    # The plugin's word for no GPU would make a poor name.
    gpu = run.gpu or ("" if gpu.lower().startswith("none") else gpu)
    # A script that joins the maker and the model writes "NVIDIA NVIDIA H200".
    return tuple(re.sub(r"^(\w+) \1\b", r"\1", name) for name in (gpu, *rest))
