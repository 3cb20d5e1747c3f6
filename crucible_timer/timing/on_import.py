"""Changing a module as soon as it is imported, without importing it."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

_waiting: dict[str, list[Callable[[Any], object]]] = defaultdict(list)


def on_import(name: str, change: Callable[[Any], object]) -> None:
    """Give the module to `change` once it is imported, or now if it has been."""
    _waiting[name].append(change)
    catch_up()


def catch_up() -> None:
    """Put our import hook first.

    Call it again after another import hook has put itself first, as pytest's does.
    """
    for name in [name for name in _waiting if sys.modules.get(name)]:
        for change in _waiting.pop(name):
            change(sys.modules[name])
    sys.meta_path[:] = [_Finder, *(one for one in sys.meta_path if one is not _Finder)]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = (one for one in sys.meta_path if one is not _Finder and hasattr(one, "find_spec"))
        spec = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for change in _waiting.pop(name, ()):
            change(sys.modules.get(name, module))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
