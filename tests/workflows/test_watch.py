import json
import signal

from tests.projects import finish

SUITE = """
import importlib, os

clock = "host"
number = 1
params = ["first", "second"]

def time_op(name, loops):
    with open(os.environ["CALL_LOG"], "a") as log:
        print(os.environ["ASV_COMMIT"], os.getpid(), file=log)
    return loops * importlib.import_module(f"kern.{name}").seconds()
"""


def kernel(seconds):
    return f"def seconds():\n    return {seconds}\n"


def test_each_save_is_checked_and_an_error_does_not_end_the_watch(project, tmp_path):
    project.configure(crucible={"samples": 3})
    project.write({"benchmarks/bench.py": SUITE})
    project.commit(0, {"kern/first.py": kernel(1e-3), "kern/second.py": kernel(1e-3)})
    environ = {"CALL_LOG": str(tmp_path / "calls")}
    watch = project.start("crucible_timer", "check", "--watch", "--json", "v.json", environ=environ)

    def next_check():
        lines = []
        while not (line := watch.stdout.readline()).startswith("Watching"):
            assert line, "".join(lines)
            lines.append(line)
        return "".join(lines)

    try:
        assert "2 unchanged" in next_check()
        project.write({"kern/second.py": kernel(2e-3)})
        output = next_check()
        assert "so far: 1 slower, of those that run the edit" in output
        assert "1 slower, 1 unchanged" in output
        assert len(json.loads((project.root / "v.json").read_text())["findings"]) == 1
        project.write({"kern/second.py": "def seconds(:"})
        assert "SyntaxError" in next_check()
        project.write({"benchmarks/bench.py": "def time_op(:"})
        assert "SyntaxError" in next_check()
    finally:
        watch.send_signal(signal.SIGINT)
        finish(watch, 130)


def test_a_named_head_cannot_be_watched(project):
    assert "leave HEAD out" in project.crucible("check", "a", "b", "--watch", status=2)
