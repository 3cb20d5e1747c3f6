"""The private parts of asv that the plugin stands on. A failure here names the one that moved."""

import inspect
import pkgutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from asv.config import Config
from asv.console import log
from asv.environment import ExistingEnvironment
from asv.results import Results
from asv_runner.benchmarks.time import TimeBenchmark

from crucible_timer.asv_plugin.install import SUPPORTED, require_supported_asv
from crucible_timer.errors import CrucibleError

ARGUMENTS = {
    "asv.benchmarks:Benchmarks._disc_benchmarks": "conf repo environments commit_hashes check",
    "asv.commands.run:run_benchmarks": "benchmarks env results show_stderr quick profile "
    "extra_params record_samples append_samples run_rounds launch_method",
    "asv.commands.run:skip_benchmarks": "benchmarks env results",
    "asv.commands.run:iter_results_for_machine_and_hash": "results machine_name commit",
    "asv.commands.find:run_benchmarks": "benchmarks env results",
    "asv.commands.show:format_benchmark_result": "results benchmark",
    "asv.runner:log_benchmark_result": "results benchmark show_stderr",
    "asv.results:_format_benchmark_result": "result benchmark max_width",
    "asv.results:Results.load": "path machine_name",
    "asv.results:Results.load_data": "self result_dir",
    "asv.results:Results.save": "self result_dir",
    "asv.results:Results.rm": "self result_dir",
    "asv.machine:Machine.load": "interactive force_interactive _path machine_name",
    "asv.plugins.git:Git.get_date": "self hash",
    "asv.commands.run:Run.run": "conf range_spec",
    "asv.commands.run:get_existing_hashes": "results",
    "asv.util:subprocess.Popen": "args",
    "asv.util:load_json": "path api_version js_comments",
    "asv.util:write_json": "path data api_version compact",
    "asv.util:interpolate_command": "command variables",
    "asv.environment:Environment._set_commit_hash": "self commit_hash",
    "asv.environment:Environment._get_installed_commit_hash": "self",
    "asv_runner._aux:update_sys_path": "root",
    "asv_runner.console:_color_text": "text color",
    "asv_runner.console:_write_with_fallback": "s fileobj",
    "asv_runner.discovery:get_benchmark_from_name": "root name",
    "asv_runner.benchmarks._base:_check_num_args": "root benchmark_name func min_num_args",
    "asv_runner.benchmarks._base:_repr_no_address": "obj",
}


@pytest.fixture(scope="module")
def stock_arguments():
    """From a process of its own, since other tests may have installed the plugin in this one."""
    script = (
        "import inspect, pkgutil, sys\n"
        "for name in sys.argv[1:]:\n"
        "    try: print(*inspect.signature(pkgutil.resolve_name(name)).parameters)\n"
        "    except (ImportError, AttributeError): print('gone')\n"
    )
    lines = subprocess.check_output([sys.executable, "-c", script, *ARGUMENTS], text=True)
    return dict(zip(ARGUMENTS, lines.splitlines(), strict=True))


@pytest.mark.parametrize("seam", ARGUMENTS)
def test_function(stock_arguments, seam):
    assert stock_arguments[seam].startswith(ARGUMENTS[seam])


@pytest.mark.parametrize(
    ("make", "attributes"),
    [
        (
            Results.unnamed,
            "_results _stats _samples _profiles _benchmark_params _benchmark_version _started_at "
            "_duration _filename _python _requirements",
        ),
        (
            lambda: TimeBenchmark("time_it", inspect.getdoc, [inspect.getdoc]),
            "_attr_sources _setups _skip_tuples _current_params _build_params set_cache",
        ),
        (
            lambda: ExistingEnvironment(Config(), "same", {}, {}),
            "_path _global_env_vars _install_timeout",
        ),
        (lambda: pkgutil.resolve_name("asv.benchmarks:Benchmarks")(Config(), []), "_conf"),
        (lambda: log, "_total _count"),
    ],
    ids=["Results", "Benchmark", "Environment", "Benchmarks", "log"],
)
def test_attributes(make, attributes):
    instance = make()
    assert [name for name in attributes.split() if not hasattr(instance, name)] == []


def test_the_loop_of_asv_run_has_the_variables_that_are_read_from_it():
    source = inspect.getsource(pkgutil.resolve_name("asv.commands.run"))
    for words in (
        "for commit_hash in commit_hashes:",
        "if commit_hash in skipped_benchmarks:",
        "skipped_benchmarks[(commit_hash, env.name)]",
        "if not skip_save:",
        "if set_commit_hash is not None:",
    ):
        assert words in source


def test_the_supported_versions_are_the_declared_ones():
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    declared = set(pyproject["project"]["dependencies"])
    assert {name + versions for name, versions in SUPPORTED.items()} <= declared


def test_another_asv_is_refused_with_the_cure(tmp_path, monkeypatch):
    (tmp_path / "asv-0.7.1.dist-info").mkdir()
    (tmp_path / "asv-0.7.1.dist-info" / "METADATA").write_text("Name: asv\nVersion: 0.7.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CrucibleError, match=r"finds 0.7.1; run `pip install 'asv>=0.6.6,<0.7'`"):
        require_supported_asv()
