"""What a Python says of itself. Any Python 3 can run this file, and then prints the answer."""

import json
import os
import platform
import site
import sys
import sysconfig
from pathlib import Path


def describe_python() -> "dict[str, object]":
    """Give the fields of a `Host` for this Python."""
    folders = [Path(entry).resolve() for entry in sys.path if Path(entry).is_absolute()]
    known = {Path(p).resolve() for p in (*site.getsitepackages(), site.getusersitepackages())}
    sites = [p for p in folders if p.is_dir() and (p in known or any(p.glob("*.dist-info")))]
    given = {Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p}
    threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return {
        "python": sys.executable,
        "version": platform.python_version(),
        "library": f"lib/python{sysconfig.get_python_version()}{threading}/site-packages",
        "path": [str(p) for p in dict.fromkeys(folders) if p in sites or p in given],
        "site_dirs": sorted(set(map(str, sites))),
        "prefixes": [sys.prefix, sys.base_prefix],
        "scripts": [sysconfig.get_path("scripts")],
    }


if __name__ == "__main__":
    print("\n" + json.dumps(describe_python()))
