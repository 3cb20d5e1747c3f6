"""An overlay with other packages, other variables or another Python."""

import contextlib
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import Variation
from crucible_timer.sides.cache import FolderCache, hashed
from crucible_timer.sides.environments.host import Host
from crucible_timer.sides.environments.import_check import ExpectedPackage
from crucible_timer.sides.environments.installer import Pip, index_name
from crucible_timer.sides.environments.layer import Layer, files_of, main_modules
from crucible_timer.sides.environments.layer_cache import layer_for
from crucible_timer.sides.environments.overlay import Overlay
from crucible_timer.sides.environments.venv import Venv
from crucible_timer.sides.isolation.compile_caches import OWN_FOLDERS

# Commits share these. They are keyed by source, and not by all that may change a compiler.
_CACHES = {"TRITON_CACHE_DIR": "triton", "CUDA_CACHE_PATH": "cuda"}
_CACHES_IF_SET = {"JAX_COMPILATION_CACHE_DIR": "jax"}
_LENT_IF_LACKING = ("setuptools", "pympler")


class VariedOverlay(Overlay):
    """An overlay with other packages, other variables or another Python.

    It has builds and caches of its own, since whatever differs may reach a compiler.
    """

    def __init__(self, usual: Overlay, variation: Variation) -> None:
        self.variation, variables = variation, dict(variation.variables)
        if ours := variables.keys() & {*OWN_FOLDERS, *_CACHES, *_CACHES_IF_SET}:
            raise CrucibleError(f"{min(ours)} cannot be set: each side is given a cache of its own")
        self._layers = FolderCache(usual.folder / "layers")
        self._venvs = FolderCache(usual.folder / "varied")
        pip = pip_for(usual, variation)
        host, layer = pip.host, Layer()
        if variation.requirements:
            layer = layer_for(variation.requirements, pip, self._layers)
            first = (layer.packages,)
            host = replace(host, path=first + host.path, site_dirs=first + host.site_dirs)
            host = replace(host, scripts=(f"{layer.packages}/bin", *host.scripts))
        self.asked = [*filter(None, map(index_name, variation.requirements)), *layer.sources]
        matrix = {
            name: version
            for name, version in ({} if variation.python else usual.venv.requirements).items()
            if canonicalize_name(name.removeprefix("pip+")) not in (*self.asked, *layer.versions)
        }
        identity = host.python, host.version, host.path, host.version_of("torch"), matrix, variables
        home = self._venvs.root / hashed(*identity)
        caches = _CACHES | {k: part for k, part in _CACHES_IF_SET.items() if k in os.environ}
        own_caches = {name: str(home / part) for name, part in caches.items()}
        venv = replace(
            usual.venv,
            folder=home / "venv",
            host=host,
            layer=layer,
            not_the_project=(*usual.venv.not_the_project, *usual.venv.host.site_dirs, *host.path),
            requirements=matrix,
            variables={**usual.venv.variables, **variables, **own_caches},
        )
        self._venvs.take(home.name, lambda _: venv.create())
        super().__init__(usual.spec, venv, usual.recipe)
        if pip.host != usual.venv.host:
            _lend(usual.venv.host, venv)

    def __eq__(self, other: object) -> bool:
        """Compare by folder, so that a watch finds the base's survey again."""
        return isinstance(other, VariedOverlay) and other.folder == self.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    def expected_packages(self) -> list[ExpectedPackage]:
        """List the packages that its workers must import."""
        layer, found = self.venv.layer, self.venv.host.distributions
        return [
            ExpectedPackage(
                name,
                found[name].version,
                main_modules(name, files_of(found[name])),
                layer.packages if name in layer.versions else "",
            )
            for name in self.asked
            if name in found  # or else its marker has left it out
        ]

    def discard(self) -> None:
        """Remove its venv and its layer from the cache."""
        self._venvs.discard(self.folder.parent.name)
        if self.venv.layer.packages:
            self._layers.discard(Path(self.venv.layer.packages).parent.name)


def pip_for(usual: Overlay, variation: Variation) -> Pip:
    """Make the pip of the Python that the variation starts from."""
    given = {k: v for k, v in variation.variables if k.startswith(("PIP_", "PYTHON"))}
    environ, host = {**os.environ, **given}, usual.venv.host
    if variation.python or any(name.startswith("PYTHON") for name in given):
        host = Host.ask(interpreter_of(variation), environ, variation.folder)
    return Pip(host, host.python, environ, usual.recipe.timeout_s, variation.folder)


def interpreter_of(variation: Variation) -> str:
    """Find the variation's Python.

    It may be given as a path, as a name on PATH, or as an environment's folder.
    """
    given = variation.python or sys.executable
    path = variation.folder / os.path.expanduser(given)  # noqa: PTH111
    if path.is_dir():
        return str(path / "bin" / "python")
    return str(path) if os.sep in given else shutil.which(given) or given


def _lend(ours: Host, venv: Venv) -> None:
    """Link in the packages that builds and workers need, which the other Python may lack."""
    lacking = [name for name in _LENT_IF_LACKING if not venv.host.version_of(name)]
    for found in filter(None, map(ours.distributions.get, ["asv-runner", *lacking])):
        for top in {file.partition("/")[0] for file in files_of(found)} - {".."}:
            with contextlib.suppress(FileExistsError):
                (venv.packages / top).symlink_to(str(found.locate_file(top)))
