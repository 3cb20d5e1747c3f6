"""Results folders and git histories, written as asv and the plugin write them."""

import hashlib
import itertools
import json
import subprocess
from dataclasses import replace

import numpy as np

from crucible_timer.config import Settings
from crucible_timer.model.case import case_name
from crucible_timer.model.environment import Context
from crucible_timer.model.result import Metadata, Sampling
from crucible_timer.report import analyse, write_report
from crucible_timer.report.setup import ReportSetup
from crucible_timer.stats.interval import estimate
from crucible_timer.store.details import CaseDetails, write_details

ADD = "add.Add.time_add"
ENV = "overlay-py3.11"
CARD = Context("Test GPU", "GPU-one", "580.1", {"torch": "2.11.0"}, 4.8e12, "Test CPU")
COLUMNS = ["result", "params", "version", "started_at", "stats_ci_99_a", "stats_ci_99_b", "samples"]
FIRST_DATE_S = 1_750_000_000
DAY_S = 86_400


def facts(context=CARD, sampling=None, **more):
    return Metadata(context, sampling or Sampling("cuda"), **more)


def on(**changes):
    return facts(replace(CARD, **changes))


def git(folder, *arguments, stdin=None):
    done = subprocess.run(
        ["git", *arguments], cwd=folder, input=stdin, capture_output=True, check=True
    )
    return done.stdout.decode().strip()


class Stored:
    """A project's folder. Commits are numbered from 0, a day apart."""

    def __init__(self, folder, subjects=None):
        self.folder, self.results = folder, folder / "results"
        self.results.mkdir(parents=True)
        self.hashes = self.commit_all(subjects) if subjects else []
        self.catalog = {}
        self._random = np.random.default_rng(0)

    def commit_all(self, subjects, branch="main", parent=None, first=0):
        git(self.folder, "init", "-qb", "main")
        stream = b""
        for number, subject in enumerate(subjects, first):
            who = f"a <a@example.invalid> {FIRST_DATE_S + number * DAY_S} +0000"
            message = subject.encode()
            stream += f"commit refs/heads/{branch}\ncommitter {who}\ndata {len(message)}\n".encode()
            stream += message + (f"\nfrom {parent}\n" if parent else "\n").encode()
            parent = None
        git(self.folder, "fast-import", "--quiet", stdin=stream)
        return git(self.folder, "rev-list", "--reverse", f"-{len(subjects)}", branch).split()

    def hash(self, number):
        if self.hashes:
            return self.hashes[number]
        return hashlib.sha1(str(number).encode()).hexdigest()

    def declare(self, name=ADD, params=(), param_names=(), **more):
        entry = {"name": name, "params": params, "param_names": param_names, "code": ""}
        usual = {"version": "v1", "unit": "seconds", "type": "time", "clock": "cuda"}
        self.catalog[name] = {**entry, **usual, **more}
        document = json.dumps({**self.catalog, "version": 2})
        (self.results / "benchmarks.json").write_text(document)

    def measure(self, number, levels, facts=facts(), noise=0.002, **where):  # noqa: B008
        """`levels`: the seconds of ADD, or of each benchmark; a list where it has parameters.

        A level of None fails. `facts` may be a function of the case's parameters, or None.
        `costs`, `profile` and `answer` go to every case.
        """
        rows, details = {}, {}
        for name, some in (levels if isinstance(levels, dict) else {ADD: levels}).items():
            if name not in self.catalog:
                self.declare(name)
            entry, cells = self.catalog[name], []
            some = some if isinstance(some, list) else [some]
            for params, level in zip(itertools.product(*entry["params"]), some, strict=True):
                samples, rounds = [], None
                if level is not None:
                    means = level * self._random.normal(1, noise, (8, 1))
                    samples = (means * self._random.normal(1, noise, (8, 5))).tolist()
                    rounds = [float(np.median(one)) for one in samples]
                cells.append((*estimate(rounds), rounds) if rounds else (None,) * 4)
                if facts:
                    own = facts(params) if callable(facts) else facts
                    own = own if rounds else replace(own, why=own.why or "It raised")
                    more = where.get("costs", ()), where.get("profile"), where.get("answer", "")
                    case = CaseDetails(entry["version"], cells[-1][0], own, samples, *more)
                    details[case_name(name, params)] = case
            values, lows, highs, rounds = map(list, zip(*cells, strict=True))
            started_at = where.get("started_at", 1)
            rows[name] = [
                values,
                entry["params"],
                entry["version"],
                started_at,
                lows,
                highs,
                rounds,
            ]
        path = self.write(number, rows, **where)
        if details:
            write_details(path, details)
        return path

    def measure_all(self, levels, **options):
        for number, level in enumerate(levels):
            self.measure(number, level, **options)

    def stock(self, number, name, value, reach=None, unit="seconds", **where):
        """One result as stock asv stores it, with no rounds and no details."""
        if name not in self.catalog:
            self.declare(name, clock=None, unit=unit)
        bounds = [[value * (1 - reach)], [value * (1 + reach)]] if reach else []
        return self.write(number, {name: [[value], [], "v1", 1, *bounds]}, **where)

    def write(self, number, rows, machine="box", env=ENV, params=None, file=None, **_):
        commit = self.hash(number)
        path = self.results / (file or f"{machine}/{commit[:8]}-{env}.json")
        path.parent.mkdir(exist_ok=True)
        (path.parent / "machine.json").write_text(json.dumps({"machine": machine, "version": 1}))
        document = {
            **{"version": 2, "commit_hash": commit, "date": (FIRST_DATE_S + number * DAY_S) * 1000},
            **{"env_name": env, "python": "3.11", "requirements": {}},
            "params": {"machine": machine, **(params or {})},
            **{"result_columns": COLUMNS, "results": rows},
        }
        path.write_text(json.dumps(document))
        return path

    def configure(self, **keys):
        config = {"version": 1, "project": "kernels", "repo": ".", "branches": ["main"], **keys}
        (self.folder / "asv.conf.json").write_text(json.dumps(config))

    def analyse(self, branches=(), **settings):
        return analyse(ReportSetup(self.results, branches=branches, settings=Settings(**settings)))

    def publish(self, **settings):
        return write_report(self.analyse(**settings), self.folder / "site").parent

    def story(self, **settings):
        """Each change as its state and its two commits' numbers, oldest first."""
        numbers = {self.hash(number): number for number in range(len(self.hashes) or 100)}
        changes = self.analyse(**settings).changes
        told = [(c.state.value, numbers[c.before.hash], numbers[c.after.hash]) for c in changes]
        return sorted(told, key=lambda change: change[1:])


def measure_apart(stored, level, params=("'a'", "'b'", "'c'"), **where):
    """Two machines that measured different commits of twelve. `level(case, commit)` is in µs."""
    stored.declare(params=[list(params)], param_names=["n"])
    for machine, numbers in (("coarse", (0, 4, 8, 11)), ("fine", (0, 1, 2, 3, 6, 7, 9, 10))):
        for number in numbers:
            levels = [1e-6 * level(case, number) for case in range(len(params))]
            stored.measure(number, levels, on(gpu=f"{machine} GPU"), machine=machine, **where)
