"""Putting the plugin's parts in place, once, and checking the config before any command runs."""

import functools
import importlib.metadata
import os
import sys
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from crucible_timer.asv_plugin.conf import name_default_branch, naming_a_broken_pyproject
from crucible_timer.config import load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import GitError, forget_calling_repository
from crucible_timer.sides.side import MissingToolsError

SUPPORTED = {"asv": ">=0.6.6,<0.7", "asv_runner": ">=0.3.2,<0.4"}


def require_supported_asv() -> None:
    for name, versions in SUPPORTED.items():
        try:
            found = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found = None
        if not found or not SpecifierSet(versions).contains(found, prereleases=True):
            raise CrucibleError(
                f"crucible-timer needs {name}{versions}, but finds {found or 'none'}; "
                f"run `pip install '{name}{versions}'`"
            )


@functools.cache
def install() -> None:
    from asv import util
    from asv.commands import Command

    try:
        forget_calling_repository()
        require_supported_asv()
    except CrucibleError as error:
        raise util.UserError(str(error)) from None

    from crucible_timer.asv_plugin import dates, environments, printing, registration
    from crucible_timer.asv_plugin.commands import (
        compare,
        continuous,
        discover,
        proving,
        publish,
        run,
        skipping,
    )
    from crucible_timer.asv_plugin.results import remarks, storage

    for part in (
        printing,
        dates,
        discover,
        environments,
        registration,
        storage,
        run,
        skipping,
        proving,
        remarks,
        publish,
        compare,
        continuous,
    ):
        part.install()
    for command in util.iter_subclasses(Command):
        if "run_from_conf_args" in vars(command):
            command.run_from_conf_args = _guarded(command.run_from_conf_args)


def _guarded(run: Any) -> Any:
    from asv import util
    from asv.console import log

    def run_from_conf_args(conf: Any, args: Any, **options: Any) -> Any:
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        try:
            load_config(Path(args.config) if args.config else None)
            name_default_branch(conf)
            with naming_a_broken_pyproject():
                return run(conf, args, **options)
        except BrokenPipeError:  # as after `| head`: there is nobody left to tell
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (GitError, MissingToolsError) as error:
            log.error(str(error))
            return 2  # to `asv continuous`, 1 means slower
        except (CrucibleError, OSError) as error:
            raise util.UserError(str(error)) from None
        except util.ProcessError as error:
            cause = (error.stderr or "").strip().partition("\n")[0]
            if "revision" in cause:
                cause += '; check the range, and "branches" in the config'
            raise util.UserError(cause or str(error)) from None
        except UnicodeEncodeError as error:
            raise util.UserError(
                f"this locale cannot encode a name ({error}); set PYTHONUTF8=1"
            ) from None
        except KeyboardInterrupt:
            raise util.UserError(
                "Interrupted. Finished rounds are kept: run the same command to go on."
            ) from None

    return staticmethod(run_from_conf_args)
