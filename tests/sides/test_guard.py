"""Ways round the commit, other than importing the working tree: each runs the commit or fails."""

import pytest

from tests.projects import PYPROJECT
from tests.sides.backend import packaging

WATCH = (
    "import _crucible_overlay as guard, os, runpy, subprocess, sys; guard.watch_source_files()\n"
)
MAIN = "def main(): print({})"


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("python", {"python/pyproject.toml": PYPROJECT}),
        ("libs/kern", {"libs/kern/setup.py": "", **packaging()}),
        ("python", {}),
    ],
    ids=["packaged", "beside a built project", "plain"],
)
def test_the_host_s_copy_of_a_subfolder_is_refused_with_the_cure(project, host, folder, files):
    name = "inner" if "backend.py" in files else "kern"
    host(name, {f"{name}/__init__.py": ""})
    commit = project.commit(files={f"{folder}/{name}/__init__.py": "", **files})
    assert f'set "repo_subdir": "{folder}"' in project.printed(commit, f"import {name}")


def test_a_vendored_library_is_still_the_host_s(project, host):
    host("dep", {"dep/__init__.py": "X = 1"})
    files = {"third_party/dep/setup.py": "", "third_party/dep/dep/__init__.py": ""}
    assert project.printed(project.commit(1, files), "import dep; print(dep.X)") == "1"


def test_scripts_run_the_commit(project, host):
    host("kern", {"kern/__init__.py": MAIN.format(0)}, scripts="kern-old = kern:main")
    files = {
        "kern/__init__.py": MAIN.format(1),
        "kern-1.dist-info/entry_points.txt": "[console_scripts]\nkern-new = kern:main",
        "kern-1.data/scripts/kern-file": "#!python\nimport kern; kern.main()",
    }
    commit = project.commit(files=files | packaging())
    code = "import os; os.system('kern-old; kern-new; kern-file')"
    assert project.printed(commit, code).split() == ["1"] * 3


REFUSED = [
    "sys.path.insert(0, str(root / 'benchmarks')); import link",
    "open(root / 'benchmarks/link.cu')",
    "runpy.run_path(root / 'kern/__init__.py')",
    "runpy.run_path(str(root / 'tool'))",
    "subprocess.run([sys.executable, root / 'kern/__init__.py'])",
    "subprocess.run('true kern/k.cu', shell=True, cwd=root)",
    "subprocess.run(['true', f'-I{root}/kern'])",
    "subprocess.run([root / 'tool'])",
    "os.chdir(root); os.system('true --source=kern/k.cu')",
    "import ctypes; ctypes.CDLL(root / 'kern/k.so')",
]
ALLOWED = [
    "subprocess.run(['true', root / 'data.csv', root, root / 'benchmarks/bench.py'])",
    "import kern; runpy.run_path(kern.__file__); subprocess.run([sys.executable, kern.__file__])",
]


def test_the_working_tree_s_code_is_refused_however_it_is_reached(project):
    commit = project.commit(1, dict.fromkeys(["kern/k.cu", "tool", "data.csv"], ""))
    (project.root / "tool").chmod(0o755)
    (project.root / "benchmarks/link.py").symlink_to("../kern/__init__.py")
    (project.root / "benchmarks/link.cu").symlink_to("../kern/k.cu")
    code = (
        f"{WATCH}for line in {REFUSED + ALLOWED}:\n"
        "    try: exec(line)\n"
        "    except ImportError as error: assert 'working tree' in str(error); print(line)"
    )
    assert project.printed(commit, code).splitlines() == REFUSED
