import contextlib
import json
import re
import shlex
import signal
import subprocess

from crucible_timer.model.ranking import Candidate
from crucible_timer.workflows.saves import Saves
from tests.projects import finish

SUITE = """
import importlib, os

with open(os.environ["CALL_LOG"], "a") as log:
    print("import", os.environ["ASV_COMMIT"], file=log)

clock = "host"
number = 1
params = ["first", "second"]

def time_op(name, loops):
    return loops * importlib.import_module(f"kern.{name}").seconds()
"""


def kernel(seconds):
    return f"def seconds():\n    return {seconds}\n"


@contextlib.contextmanager
def watching(project, log, *args):
    environ = {"CALL_LOG": str(log)}
    watch = project.fork("crucible_timer", "check", "--watch", *args, environ=environ)

    def until(words):
        lines = []
        while words not in (line := watch.stdout.readline()):
            assert line, "".join(lines)
            lines.append(line)
        return "".join(lines)

    try:
        yield until
    finally:
        watch.send_signal(signal.SIGINT)
        finish(watch, 130)


def test_each_save_is_checked_and_an_error_does_not_end_the_watch(project, tmp_path):
    project.configure(crucible={"samples": 3})
    project.write({"benchmarks/bench.py": SUITE})
    project.commit(0, {"kern/first.py": kernel(1e-3), "kern/second.py": kernel(1e-3)})
    with watching(project, tmp_path / "calls", "--json", "v.json") as until:
        assert "2 unchanged" in until("Watching")
        project.write({"kern/second.py": kernel(2e-3)})
        output = until("Watching")
        assert "so far: 1 slower, of those that run the edit" in output
        assert "1 slower, 1 unchanged" in output
        assert len(json.loads((project.root / "v.json").read_text())["findings"]) == 1
        assert re.search(r"save 2, after .* s: 1.000 ms → 2.000 ms, \+100.0%", output)
        project.write({"kern/second.py": kernel(0.25e-3)})
        table = until("Watching").partition("best first:\n")[2].splitlines()
        assert [row.split()[0] for row in table[1:4]] == ["3", "1", "2"]
        assert re.search(r"-50.0% .* faster +second.py: return 0.00025$", table[1])
        project.write({"kern/second.py": "def seconds(:"})
        output = until("Watching")
        assert "SyntaxError" in output
        go_back = re.search("git apply .*", output)[0].replace("VERSION", table[1].split()[2])
        subprocess.run(shlex.split(go_back), cwd=project.root, check=True)
        assert (project.root / "kern/second.py").read_text() == kernel(0.25e-3)
        assert "\n3 (now)" in until("Watching")
        project.write({"benchmarks/bench.py": "def time_op(:"})
        assert "SyntaxError" in until("Watching")


def test_the_base_stays_imported_and_a_save_ends_a_check_that_hangs(project, tmp_path):
    project.configure(crucible={"samples": 3})
    project.write({"benchmarks/bench.py": SUITE.replace('"first", ', "")})
    base, log = project.commit(0, {"kern/second.py": kernel(1e-3)}), tmp_path / "calls"
    with watching(project, log) as until:
        until("Watching")
        log.write_text("")
        project.write({"kern/second.py": kernel(2e-3)})
        until("Watching")
        assert log.read_text().count(base) == 1  # by its survey, and not for its rounds
        project.write({"kern/second.py": "import time\ntime.sleep(3600)\n"})
        until("pass 1")
        project.write({"kern/second.py": kernel(1e-3)})
        output = until("Watching")
        assert "1 unchanged" in output and "timed out" not in output


def test_a_named_head_cannot_be_watched(project):
    assert "leave HEAD out" in project.crucible("check", "a", "b", "--watch", status=2)


def test_a_save_shows_the_part_of_a_long_line_that_changed_and_another_base_starts_anew(project):
    launch = "kernel[grid](x, y, out, rows, columns, BLOCK=1024, num_warps={}, num_stages=2, eps=0)"
    base, head = (project.commit(files={"ops/add.py": launch.format(n)}) for n in (4, 8))
    saves = Saves(project.root)
    for commit, ratio in ((base, 1.0), (head, 0.9)):
        saves.add(Candidate(commit[:8], commit, ratio, is_eligible=True), base)
    assert saves.lines(head)[2].endswith("add.py: …024, num_warps=8, num_stages=2…")
    saves.add(Candidate(head[:8], head, 1.0), head)
    assert saves.lines(head) == []
