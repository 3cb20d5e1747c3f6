"""Which runs make one history, when a CI service gives every job a new host name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from crucible_timer.report.results.points import Source

_COMMITS_OF_A_JOB = 2  # a head and its base


def machine_labels(runs: Sequence[Source]) -> dict[str, str]:
    """The name to show for each host. Hosts that share a label share a history."""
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
        if (gpu or cpu) and _took_turns([commits[host] for host in hosts]):
            labels |= dict.fromkeys(hosts, f"{gpu or cpu} ({len(hosts)} hosts like {min(hosts)})")
    return labels


def hardware_name(run: Source) -> str:
    """The GPU, or else the CPU. Empty where the results name neither."""
    gpu, cpu, *_ = _hardware(run)
    return gpu or cpu


def _took_turns(commits_of_hosts: list[set[str]]) -> bool:
    """Unlike machines that stand side by side, and measure the same commits."""
    hosts, most = len(commits_of_hosts), max(map(len, commits_of_hosts))
    distinct = len(set().union(*commits_of_hosts))
    if hosts <= 2:  # these may well be two machines that the user tells apart
        return most <= _COMMITS_OF_A_JOB and most < distinct
    repeats = sum(map(len, commits_of_hosts)) - distinct
    return repeats < min(hosts, distinct) or 2 * most <= distinct


def _hardware(run: Source) -> tuple[str, ...]:
    """Memory is left out: the figure differs from one boot of a virtual machine to the next."""
    gpu, *rest = (run.params.get(key, "") for key in ("gpu", "cpu", "arch", "num_cpu"))
    # The plugin's word for no GPU would make a poor name.
    gpu = run.gpu or ("" if gpu.lower().startswith("none") else gpu)
    # A script that joins the maker and the model writes "NVIDIA NVIDIA H200".
    return tuple(re.sub(r"^(\w+) \1\b", r"\1", name) for name in (gpu, *rest))
