"""Plain folders in git, whose scripts take a stated time, and a script's run in a fork."""

import json
import os
import textwrap
import traceback

from crucible_timer.engine.workers.visit import Visit
from crucible_timer.git import git
from crucible_timer.model.case import Case, Method
from crucible_timer.suites.scripts.listener import CaseListener
from crucible_timer.suites.scripts.running import run_script
from crucible_timer.suites.scripts.script import Script
from crucible_timer.suites.scripts.script_cases import entries_of
from crucible_timer.suites.selection import Selection
from crucible_timer.suites.suite import Wanted
from tests.projects import UNLESS_WORSE, Project

# Imported by a script, it makes the host clock read what `spend` is told, give or take 0.1%.
STATED = """
import os, random
from crucible_timer.timing.clocks import host

now, jitter = [0.0], random.Random(os.getpid())
host.perf_counter = lambda: now[0]

def spend(ms):
    now[0] += ms / 1e3 * jitter.uniform(0.999, 1.001)

def log(*words):
    with open(os.environ["SCRIPT_LOG"], "a") as file:
        print(*words, file=file)
"""
FEW_ROUNDS = {"rounds": 1, "max_rounds": 1, "samples": 3, **UNLESS_WORSE}


class Folder(Project):
    """With no config, no package and no asv benchmark."""

    def __init__(self, root):
        self.root, self.results_dir = root, root / ".asv" / "results"
        root.mkdir(parents=True)
        git(root, "init", "--initial-branch=main")
        self.write({"stated.py": STATED})


class Listing:
    """A visitor that only names the cases."""

    visits = False

    def __init__(self, patterns):
        own = Case("scripts", "bench", (), "1", Method("host"), source="b", calls_matching=patterns)
        self.cases = {}
        self.wanted = lambda: Wanted([own], visits=self.visits)
        self.found = lambda case: self.cases.setdefault(case.name, case)
        self.is_the_worker = self.begin = self.is_fit_for = lambda *_: True


class Calling(Listing):
    """It calls each case twice, and restores what that overwrites."""

    visits = True

    def visit(self, case, set_up):
        visit = Visit(case, set_up)
        visit.set_up_to_survey()
        visit.leave()


def listed(root, text, patterns=(), timers=(), files=None, listener=Listing):
    """The names of a script's cases, its benchmarks, and why it died."""
    for name, content in {"bench.py": text, **(files or {})}.items():
        (root / name).write_text(textwrap.dedent(content))
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            visitor = listener(patterns)
            program = Script.parse("bench.py", False, root, root)
            death = run_script(program, root, timers, CaseListener(visitor, ()))
            os.write(writer, json.dumps([entries_of([*visitor.cases.values()]), death]).encode())
        except BaseException:
            os.write(writer, json.dumps([[], traceback.format_exc()]).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        entries, why = json.load(answer)
    os.waitpid(child, 0)
    return [case.name for case in Selection.matching(entries).chosen], entries, why
