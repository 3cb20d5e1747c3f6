"""`check --watch` and `rank` on one case of Liger-Kernel's unedited RMSNorm script. Needs a GPU.

python -m measurements.optimising liger.bundle [--parts watch rank tie] [--runs 10]

The base is given a second launch over some of the rows, and each version changes how many. So the
true order is known, the answers agree, and no edit has to be compiled. Exits 1 if a target is
missed.
"""

import argparse
import contextlib
import json
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from crucible_timer.git import OUR_NAME, git

_KERNEL = "src/liger_kernel/ops/rms_norm.py"
_LAUNCH = " _rms_norm_forward_kernel[(n_rows,)]("
_BASE_SHARE = 0.45  # of the rows, which the second launch takes again
_SHARES = (0.2, 0.4, 0.05, 0.3, 0.15, 0.35, 0.1, 0.25)  # about 3.5% apart in time
_SAVES = (0.4, 0.05, 0.35)
_NUMBER_S, _VERDICT_S, _CHECKS_A_RANK = 3, 6, 2


class Trial:
    """A clone of the project, in which commands run."""

    def __init__(self, root: Path, options: argparse.Namespace) -> None:
        self._root, self._options = root, options
        self.missed = 0
        git(root.parent, "clone", "-q", "--no-tags", "-b", "main", str(options.bundle), root.name)
        self._original = (root / _KERNEL).read_text(encoding="utf-8")
        assert self._original.count(_LAUNCH) == 1
        self._save(_BASE_SHARE)
        git(root, "commit", "-qam", "Launch again over some rows", environ=OUR_NAME)

    def watch(self) -> None:
        with self._running("check", "--watch") as lines:
            began = time.monotonic()
            _until(lines, "^Watching")
            self._report("watch: the first check", time.monotonic() - began)
            for share in _SAVES:
                self._save(share)
                began = time.monotonic()
                line = _until(lines, r"^save \d")
                self._report("watch: a number", time.monotonic() - began, _NUMBER_S)
                if "provisional" in line:
                    _until(lines, r"^save \d(?!.*provisional)")
                self._report("watch: a verdict", time.monotonic() - began, _VERDICT_S)
                _until(lines, "^Watching")
        self._save(_BASE_SHARE)

    def rank(self) -> None:
        """The check is of the smallest step, and follows the ranking so that its base is built."""
        names = [self._patch(f"{share}", share) for share in _SHARES]
        document, rank_s = self._run("rank", *names)
        self._report("rank: eight candidates", rank_s)
        order = [one["name"] for one in document["candidates"]]
        is_right = order == [name for _, name in sorted(zip(_SHARES, names, strict=True))]
        self._note("rank: the order is right", is_right)
        self._note("rank: the best wins", document["winner"] == order[0])
        self._save(max(_SHARES) - 0.001)
        _, check_s = self._run("check")
        self._save(_BASE_SHARE)
        self._report("rank: one check", check_s)
        self._report("rank: twice that, at most", rank_s, _CHECKS_A_RANK * check_s)

    def tie(self) -> None:
        """The candidates differ in a comment, so that each has a build of its own."""
        for run in range(self._options.runs):
            names = [self._patch(f"same-{n}", _BASE_SHARE, f"# {run} {n}\n") for n in range(8)]
            document, seconds = self._run("rank", *names)
            self._report(f"tie: run {run + 1}", seconds)
            places = {one["place"] for one in document["candidates"]}
            self._note("tie: all eight tie", places == {1} and not document["winner"])

    def _save(self, share: float, ending: str = "") -> None:
        twice = f" for rows in (n_rows, int(n_rows * {share})): _rms_norm_forward_kernel[(rows,)]("
        text = self._original.replace(_LAUNCH, twice) + ending
        (self._root / _KERNEL).write_text(text, encoding="utf-8")

    def _patch(self, name: str, share: float, ending: str = "") -> str:
        self._save(share, ending)
        (self._root.parent / name).write_text(git(self._root, "diff") + "\n", encoding="utf-8")
        self._save(_BASE_SHARE)
        return f"../{name}"

    def _run(self, *words: str) -> tuple[dict[str, Any], float]:
        file, began = self._root.parent / "verdicts.json", time.monotonic()
        with self._running(*words, "--json", str(file)) as lines:
            list(lines)
        if not file.exists():
            raise EOFError
        return json.loads(file.read_bytes()), time.monotonic() - began

    @contextlib.contextmanager
    def _running(self, *words: str) -> Iterator[Iterator[str]]:
        """The command's lines, each printed with its time. It is killed at the timeout."""
        options, began = self._options, time.monotonic()
        command = [sys.executable, "-m", "crucible_timer", *words]
        command += ["--script", options.script, "-b", options.bench]
        with subprocess.Popen(
            command, cwd=self._root, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:

            def lines() -> Iterator[str]:
                for line in process.stdout or ():
                    print(f"    {time.monotonic() - began:5.1f}  {line.rstrip():.150}", flush=True)
                    yield line

            limit = threading.Timer(options.timeout, process.kill)
            limit.start()
            try:
                yield lines()
            finally:
                process.send_signal(signal.SIGINT)
                process.communicate()
                limit.cancel()

    def _report(self, what: str, seconds: float, most_s: float | None = None) -> None:
        if most_s is None:
            print(f"{what}: {seconds:.1f} s", flush=True)
        else:
            self._note(f"{what}: {seconds:.1f} s, against {most_s:.1f} s", seconds <= most_s)

    def _note(self, what: str, is_met: bool) -> None:
        self.missed += not is_met
        print(f"{what}: {'met' if is_met else 'MISSED'}", flush=True)


def _until(lines: Iterator[str], pattern: str) -> str:
    for line in lines:
        if re.search(pattern, line):
            return line
        if line.startswith("Watching"):  # the check has ended without it
            break
    raise EOFError


def main(words: Sequence[str] | None = None) -> int:
    parts = {"watch": Trial.watch, "rank": Trial.rank, "tie": Trial.tie}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=lambda text: Path(text).absolute(), help="of Liger-Kernel")
    parser.add_argument("--parts", nargs="+", choices=parts, default=["watch", "rank"])
    parser.add_argument("--runs", type=int, default=1, help="of the tie")
    parser.add_argument("--timeout", type=float, default=60, help="for each command, in seconds")
    parser.add_argument("--script", default="benchmark/scripts/benchmark_rms_norm.py")
    parser.add_argument("--bench", default="liger forward x=8192")
    options = parser.parse_args(words)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder, "liger"), options)
        for part in options.parts:
            try:
                parts[part](trial)
            except EOFError:
                trial.missed += 1
                print(f"{part}: a command failed or ran out of time: MISSED", flush=True)
                git(Path(folder, "liger"), "checkout", "--", ".")
    return 1 if trial.missed else 0


if __name__ == "__main__":
    sys.exit(main())
