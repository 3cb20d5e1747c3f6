"""Run as a script by an environment's Python, where crucible_timer need not be installed."""

import gc
import importlib.util
import sys
from pathlib import Path


def _import_this_package() -> None:
    # By location: putting its parent on sys.path would expose all of the host's packages.
    init = Path(__file__).parents[2] / "__init__.py"
    spec = importlib.util.spec_from_file_location("crucible_timer", init)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Benchmarks with a clock need an environment with Python 3.11 or later.")
    gc.disable()  # until `preload` is done
    _import_this_package()
    from crucible_timer.engine.workers.server import serve

    serve(int(sys.argv[1]), sys.argv[2:])
