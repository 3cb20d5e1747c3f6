"""How long a commit's overlay takes to make after each kind of edit.

python -m measurements.rebuilds [python | extension | torch]...

It needs no GPU. The compiled projects need a C++ compiler, and `torch` needs ninja. Run it with
and without ccache to see what that saves.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from crucible_timer.cli.opening import open_project
from crucible_timer.cli.options import Sources
from crucible_timer.config import PLUGIN
from crucible_timer.git import OUR_NAME, git

_MODULES, _FUNCTIONS, _SOURCES = 300, 60, 8
_FUNCTION = "def f{0}(x, y):\n    z = x * {0} + y\n    return z if z else -y\n"
_SOURCE = """#include <regex>
#include "common.h"
bool match{0}(const char *text) {{ return std::regex_match(text, std::regex("a+")); }}
"""
_SETUP = """import glob, setuptools
{imports}
kernels = Extension("kern._C", sorted(glob.glob("csrc/*.cpp")))
setuptools.setup(name="kern", packages=["kern"], {options})
"""
_COMPILED = 'ext_modules=[kernels], cmdclass={"build_ext": build_ext}'
_IMPORTS = {
    "extension": "from setuptools import Extension\n"
    "from setuptools.command.build_ext import build_ext",
    "torch": "from torch.utils.cpp_extension import BuildExtension as build_ext\n"
    "from torch.utils.cpp_extension import CppExtension as Extension",
}
_CONFIG = {"version": 1, "project": "kern", "repo": ".", "plugins": [PLUGIN]}


def project_files(kind: str) -> dict[str, str]:
    module = "\n".join(map(_FUNCTION.format, range(_FUNCTIONS)))
    files = {f"kern/m{n}.py": f"NUMBER = {n}\n{module}" for n in range(_MODULES)}
    files |= {"kern/__init__.py": "", "benchmarks/__init__.py": "", ".gitignore": "env/"}
    files["asv.conf.json"] = json.dumps(_CONFIG | {"environment_type": "overlay"})
    if kind == "python":
        return files | {"setup.py": 'import setuptools\nsetuptools.setup(packages=["kern"])'}
    files |= {f"csrc/k{n}.cpp": _SOURCE.format(n) for n in range(_SOURCES)}
    setup = _SETUP.format(imports=_IMPORTS[kind], options=_COMPILED)
    return files | {"csrc/common.h": "", "setup.py": setup}


def edits(kind: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each commit's title, and the text that it appends to files."""
    yield "first build", project_files(kind)
    for number in range(2):
        yield "edit a module", {"kern/m1.py": f"EDIT = {number}\n"}
    if kind != "python":
        for number in range(2):
            yield "edit a source", {"csrc/k1.cpp": f"int edit{number};\n"}
    yield "add a module", {"kern/new.py": ""}
    yield "edit setup.py", {"setup.py": "\n# edited\n"}


def clocks_s() -> tuple[float, float]:
    """The wall clock, and the CPU time of this process and its children."""
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return time.monotonic(), sum(one.ru_utime + one.ru_stime for one in used)


def measure(kind: str, root: Path) -> None:
    git(root, "init", "--initial-branch=main")
    commits = []
    for title, files in edits(kind):
        for name, text in files.items():
            (root / name).parent.mkdir(exist_ok=True)
            with (root / name).open("a") as file:
                file.write(text)
        git(root, "add", "--all")
        git(root, "commit", "-m", title, environ=OUR_NAME)
        commits.append((title, git(root, "rev-parse", "HEAD")))
    with open_project(Sources(config=root / "asv.conf.json")) as project:
        overlay = project.environments[0]
        for title, commit in commits:
            before = clocks_s()
            overlay.install(commit)
            wall_s, cpu_s = (end - start for start, end in zip(before, clocks_s(), strict=True))
            print(f"{kind:10} {title:14} {wall_s:6.2f} s  {cpu_s:6.2f} s of CPU", flush=True)


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["python", *_IMPORTS]:
        with tempfile.TemporaryDirectory() as folder:
            measure(kind, Path(folder).resolve())
