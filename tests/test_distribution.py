"""As a user gets it: built, installed away from the checkout, and running the demo."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from crucible_timer.git import git

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distribution")
    clone = folder / "clone"
    clone.mkdir()
    for name in ("crucible_timer", "html_templates"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git(clone, "init")
    git(clone, "add", "--all")
    git(clone, "commit", "-m", "Everything")
    run(sys.executable, "-m", "build", "--no-isolation", "-o", folder, clone, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return {"wheel": wheel, "git": f"git+{clone.as_uri()}"}


def install(source, tmp_path, *flags):
    host = tmp_path / "venv"
    venv.create(host, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": host}))
    # As plain folders, whose .pth files are not run: the editable checkout stays out of sight.
    borrowed = [
        p for p in sys.path if p in site.getsitepackages() or list(Path(p).glob("*.dist-info"))
    ]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run(host / "bin/python", "-m", "pip", "install", *offline, *flags, source, cwd=tmp_path)
    return host, packages


@pytest.fixture(scope="module")
def installed(sources, tmp_path_factory):
    flags = {"wheel": [], "git": ["--no-compile"]}
    return {
        kind: install(source, tmp_path_factory.mktemp(kind), *flags[kind])
        for kind, source in sources.items()
    }


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_every_file_is_shipped(installed, kind):
    """The wheel is built from the sdist, so it has only what that has."""
    _, packages = installed[kind]
    shipped = {path.relative_to(packages) for path in packages.glob("crucible_timer/**/*")}
    assert {
        path.relative_to(ROOT)
        for path in ROOT.glob("crucible_timer/**/*")
        if path.is_file() and path.suffix != ".pyc"
    } <= shipped
    assert (packages / "crucible_timer/html_templates/index.html").is_file()


def test_the_installed_command_runs_the_demo_in_a_clone(sources, installed, tmp_path):
    """`make dist` runs it from the wheel, away from any clone."""
    host, _ = installed["wheel"]
    repo = tmp_path / "the demo"
    # In a clone, asv imports the plugin from there and not from where it is installed.
    cwd = sources["wheel"].with_name("clone")
    output = run(host / "bin/crucible-timer", "demo", os.path.relpath(repo, cwd), cwd=cwd)
    report = repo / ".asv/html/crucible"
    assert Path(output.rpartition("Report: ")[2].strip()).samefile(report / "index.html")
    assert "Record peak values in scale_add" in output
    assert "- scale_add takes" in output
    changes = json.loads((report / "changes.json").read_text())
    assert changes["cases"] == 2
    # Both changes are several times over, so no machine is too noisy to show them.
    assert {(change["after"], change["verdict"]) for change in changes["changes"]} >= {
        (git(repo, "rev-parse", "HEAD~2"), "slower"),
        (git(repo, "rev-parse", "HEAD"), "faster"),
    }
