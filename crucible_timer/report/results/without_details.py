"""Metadata for results that have rounds but no details file, from asv's notes on the machine."""

from dataclasses import replace

import numpy as np

from crucible_timer.model.result import Metadata
from crucible_timer.report.results.points import Indices, Points
from crucible_timer.stats.history.columns import Columns
from crucible_timer.stats.history.noise import ENOUGH_MOVES


def fallback_facts(stock: Metadata) -> Metadata:
    """asv's notes as metadata, less the system's release, which the details do not have either."""
    versions = {key: value for key, value in stock.context.versions.items() if key != "os"}
    return replace(stock, context=replace(stock.context, versions=versions))


def without_needless_fallbacks(points: Points) -> Points:
    """Drop that metadata from cases that also have real details, as it would look like a change."""
    table, conditions = points.table, points.conditions
    has_details = np.array([one.has_details for one in conditions], bool)[table["condition"]]
    is_detailed = np.zeros(len(points.cases), bool)
    is_detailed[table["case"][has_details]] = True
    needless = is_detailed[table["case"]] & ~has_details & (table["round_count"] > 0)
    numbers, places = np.unique(table["condition"][needless], return_inverse=True)
    table["condition"][needless] = len(conditions) + places
    bare = [replace(conditions[number], facts=None, fingerprint=repr(None)) for number in numbers]
    return replace(points, conditions=[*conditions, *bare])


def with_hosts_as_gpus(columns: Columns, points: Points, rows: Indices) -> Columns:
    """Treat each host as another GPU, unless hosts change so often that the noise shows it."""
    hosts = points.host_numbers[points.table["run"][rows]]
    switches = np.count_nonzero(np.diff(hosts))
    is_the_rule = switches >= ENOUGH_MOVES and 2 * switches > len(rows)
    if not switches or is_the_rule or columns.facts is None:
        return columns
    facts = [
        replace(one, context=replace(one.context, card=f"host {host}"))
        if one and rounds and not points.condition(row).has_details
        else one
        for one, rounds, host, row in zip(columns.facts, columns.rounds, hosts, rows, strict=True)
    ]
    return replace(columns, facts=facts)
