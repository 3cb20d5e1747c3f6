"""asv's Config object, and what it stands for in our terms."""

import atexit
import contextlib
import functools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crucible_timer.config import CONFIG_NAMES, Config, parse_settings
from crucible_timer.engine.engine import Engine
from crucible_timer.errors import CrucibleError
from crucible_timer.git import main_branch


def config_of(conf: Any) -> Config:
    """Turn asv's config into ours. asv has made the config's folder the current one."""
    settings = parse_settings(getattr(conf, "crucible", None), CONFIG_NAMES[0])
    return Config(Path.cwd() / CONFIG_NAMES[0], vars(conf), settings)


@functools.cache
def engine_of(conf: Any) -> Engine:
    """Give the one engine of the whole command, so that its servers outlive each commit."""
    engine = Engine(config_of(conf))
    atexit.register(engine.close)
    return engine


def name_default_branch(conf: Any) -> None:
    """Fill in "branches", for which asv would guess "master"."""
    if conf.branches == [None] and Path(conf.repo, ".git").exists():
        conf.branches = [main_branch(Path(conf.repo))]


@contextlib.contextmanager
def naming_a_broken_pyproject() -> Iterator[None]:
    """Name a syntax error in pyproject.toml, which asv reads whenever it makes an environment."""
    try:
        yield
    except tomllib.TOMLDecodeError as error:
        raise CrucibleError(f"pyproject.toml is not valid: {error}; fix it") from error
