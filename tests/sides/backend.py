"""A build backend that needs nothing, and takes a tenth of setuptools' time."""

import importlib
import tomllib
import zipfile
from pathlib import Path


def write_wheel(folder, name, files, metadata="", version="1"):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(Path(folder, f"{name}-{version}-py3-none-any.whl"), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return Path(wheel.filename).name


def get_requires_for_build_wheel(config_settings=None):
    return tomllib.loads(Path("pyproject.toml").read_text()).get("tool", {}).get("asks", [])


def build_wheel(folder, config_settings=None, metadata_directory=None):
    for name in get_requires_for_build_wheel():
        importlib.import_module(name)
    files = {str(path): path.read_text() for path in Path().glob("kern*/**/*") if path.is_file()}
    try:  # as setuptools goes without setuptools-scm, in silence
        files["kern/more.py"] = importlib.import_module("finder").MORE
    except ImportError:
        files["kern/more.py"] = "X = None"
    return write_wheel(folder, "kern", files)


def packaging(*requires, asks=()):
    """The files that make a project use this backend."""
    pyproject = f"""
        tool.asks = {list(asks)}
        [build-system]
        requires = {list(requires)}
        build-backend = "backend"
        backend-path = ["."]
    """
    return {"pyproject.toml": pyproject, "backend.py": Path(__file__).read_text()}
