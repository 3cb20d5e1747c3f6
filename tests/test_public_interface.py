"""What programs may rely on. Add to these lists; never take away, rename or reorder."""

import dataclasses
import inspect
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main

import crucible_timer
from crucible_timer.cli import build_app
from crucible_timer.config import Settings
from crucible_timer.library import Comparison, Timing
from crucible_timer.model.judgement import Judgement, Verdict
from crucible_timer.options import OPTION_NAMES
from crucible_timer.pytest_plugin import SpeedAssertions
from tests.comments.samples import run_cli

# An argument in brackets is optional.
COMMANDS = {
    "bisect": "good bad --bench -b [--config] [--package] [--script] [--pytest] [--command] "
    "[--timer] [--build]",
    "calibrate": "[--bench] [-b] [--checks] [--config] [--script] [--pytest] [--command] "
    "[--timer] [--build]",
    "check": "[base] [head] [--bench] [-b] [--json] [--require-gpu] [--machine] [--config] "
    "[--fail-on] [--table] [--full] [--watch] [--base-with] [--head-with] [--base-env] "
    "[--head-env] [--base-python] [--head-python] [--script] [--pytest] [--command] [--timer] "
    "[--build] [--tolerance] [--markdown] [--expect] [--list]",
    "clean": "[--config]",
    "comment": "file [--pr] [--key] [--dry-run]",
    "compare": "base head [--bench] [-b] [--json] [--machine] [--config] [--fail-on] [--table] "
    "[--markdown]",
    "confirm": "[--machine] [--config]",
    "demo": "[folder]",
    "explain": "[--bench] [-b] [--config] [--script] [--pytest] [--command] [--timer] [--build]",
    "init": "[--ci] [--install-from] [--pages]",
    "probe": "[--quick] [--json] [--label] [--lock-clocks]",
    "rank": "candidates [--base] [--bench] [-b] [--json] [--require-gpu] [--machine] [--config] "
    "[--fail-on] [--table] [--full] [--script] [--pytest] [--command] [--timer] [--build] "
    "[--tolerance] [--markdown] [--expect] [--list]",
    "report": "[--results] [--output] [--config]",
    "sweep": "commits [--scheduler] [--bench] [-b] [--machine] [--config]",
}
TIMING_OPTIONS = "*, clock='auto', l2='flush', samples=30, reset=None"


def signature(function):
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(plain))[1:-1]


def test_commands():
    def in_order(words):
        """The arguments as they stand, and then the options, whose order means nothing."""
        return sorted(words, key=lambda word: word if "-" in word else "")

    assert {
        name: in_order(o if p.required else f"[{o}]" for p in command.params for o in p.opts)
        for name, command in typer.main.get_command(build_app()).commands.items()
    } == {name: in_order(words.split()) for name, words in COMMANDS.items()}


def test_the_generated_parts_of_the_manual_are_current():
    generator = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generate.py"))
    for path, text in generator["generated_files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `python docs/generate.py`"


def test_version():
    declared = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    outcome = run_cli("--version")
    assert (outcome.status, outcome.out) == (0, f"crucible-timer {declared['version']}\n")


def test_functions():
    assert crucible_timer.__all__ == ["CannotTimeError", "compare", "judge", "measure"]
    assert signature(crucible_timer.measure) == f"fn, {TIMING_OPTIONS}"
    assert signature(crucible_timer.compare) == f"candidate, baseline, {TIMING_OPTIONS}"
    assert signature(crucible_timer.judge) == (
        "base_rounds, head_rounds, *, min_effect=0.02, margin=0.05, tick=0.0"
    )
    sides = "self, candidate, baseline, *"
    assert signature(SpeedAssertions.assert_faster) == f"{sides}, by=1.02, **options"
    assert signature(SpeedAssertions.assert_not_slower) == f"{sides}, tolerance=0.02, **options"


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            Timing,
            "median_ms ci95_lo_ms ci95_hi_ms n tier is_performance_valid clock floor_ms notes "
            "samples_ms",
        ),
        (
            Comparison,
            "speedup speedup_ci_lo speedup_ci_hi tier is_performance_valid candidate baseline",
        ),
        (Judgement, "verdict reason ratio ratio_ci"),
        (
            Settings,
            "rounds max_rounds samples min_effect margin clock isolate templates higher_is_better "
            "accepted",
        ),
    ],
)
def test_fields(kind, names):
    assert set(names.split()) <= {field.name for field in dataclasses.fields(kind)} | set(dir(kind))


def test_verdicts_and_benchmark_attributes():
    assert set(Verdict) == {
        *("slower", "faster", "same", "inconclusive", "incomparable", "failed", "skipped")
    }
    assert set(OPTION_NAMES) == {
        *("clock", "l2", "copies", "isolate", "rounds", "max_rounds", "samples", "min_effect"),
        *("margin", "number", "warmup_time", "sample_time", "compare_answer", "tolerance"),
    }


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "crucible_timer", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "asv", "numpy", "jinja2", "httpx", "distributed", "rich"}
