import subprocess
import sys

from crucible_timer.files import temporary_folder

HOLDS_ONE = """
import pathlib, sys
from crucible_timer.files import temporary_folder
with temporary_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "big").touch()
    print(flush=True)
    input()
"""


def test_a_killed_run_s_folder_is_swept_up_and_a_live_one_s_is_not(tmp_path):
    (tmp_path / "crucible-demo").mkdir()
    command = [sys.executable, "-c", HOLDS_ONE, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        with temporary_folder(tmp_path) as ours:
            assert not list(ours.iterdir()) and list(tmp_path.glob("*/big"))
        run.kill()
    with temporary_folder(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["crucible-demo"]
