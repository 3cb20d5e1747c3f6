"""Sides whose environments differ. None is measured until it has shown what it imports."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crucible_timer.engine.engine import Engine
from crucible_timer.engine.workers.handles import WorkerLostError
from crucible_timer.errors import CrucibleError
from crucible_timer.model.environment import Contrast, Variation, without_password
from crucible_timer.sides.environments.contrast import differences
from crucible_timer.sides.environments.import_check import find_mismatch
from crucible_timer.sides.environments.layer_cache import local_path
from crucible_timer.sides.environments.overlay import Overlay
from crucible_timer.sides.environments.varied import VariedOverlay, interpreter_of
from crucible_timer.sides.side import BuildError, Environment, Side

Variations = tuple[Variation, Variation]  # the base's and the head's


class SidePair(NamedTuple):
    """A base and a head, and how their environments differ."""

    base: Side
    head: Side
    contrast: Contrast | None = None


def pair_in(
    engine: Engine,
    environment: Environment,
    commits: tuple[str, str],
    variations: Variations | None,
) -> SidePair:
    """A check's two sides, built."""
    if not variations:
        base, head = (Side(environment, commit) for commit in commits)
        engine.prepare([base, head])
        return SidePair(base, head)
    base = side_in(environment, commits[0], variations[0], "the base")
    head = side_in(environment, commits[1], variations[1], "the head")
    engine.prepare([base, head])
    verify_imports(engine, base)
    verify_imports(engine, head)
    return SidePair(base, head, contrast_of(base, head, variations))


def merged(contrasts: Sequence[Contrast | None]) -> Contrast | None:
    """Join the contrasts of a matrix's several environments into one."""
    named = (text for one in contrasts if one for text in one.differences)
    return contrasts[0] and replace(contrasts[0], differences=tuple(dict.fromkeys(named)))


def overlay_of(environment: Environment) -> Overlay:
    if not isinstance(environment, Overlay):
        raise CrucibleError(
            'only overlays can be compared as environments; set "environment_type": "overlay"'
        )
    return environment


def side_in(environment: Environment, commit: str, variation: Variation, label: str = "") -> Side:
    """A side in a variation's environment. Call `verify_imports` before it is measured."""
    varied = VariedOverlay(overlay_of(environment), variation) if variation else environment
    return Side(varied, commit, label)


def verify_imports(engine: Engine, side: Side) -> None:
    """Raise unless the side builds, and imports what was asked for."""
    if not isinstance(varied := side.environment, VariedOverlay):
        return
    try:
        provided = side.install().provides
    except BuildError as error:
        raise CrucibleError(f"{side} cannot be built in its environment: {error}") from error
    expected_packages, libraries = varied.expected_packages(), varied.venv.layer.replaced_libraries
    if own := [claim.name for claim in expected_packages if provided.intersection(claim.modules)]:
        why: str | None = f"{own[0]} is this project, which each side builds from its commit"
    else:
        try:
            why, _ = engine.ask(
                side, functools.partial(find_mismatch, expected_packages, libraries)
            )
        except WorkerLostError as lost:
            why = f"its import {lost}"
    if why:
        engine.dismiss(varied)
        varied.discard()
        asked = without_password(", ".join(varied.variation.requirements)) or "its environment"
        raise CrucibleError(f"{side} cannot use {asked}: {why}")


def contrast_of(base: Side, head: Side, variations: Variations) -> Contrast:
    overlays = overlay_of(base.environment), overlay_of(head.environment)
    flags = (*variations[0].flags("base"), *variations[1].flags("head"))
    return Contrast(tuple(differences(overlays, variations)), flags, base.commit == head.commit)


def files_named(variations: Sequence[Variation]) -> list[Path]:
    """Wheels and environments, which may stand in the working tree and are no edits of it."""
    paths = [local_path(text, one.folder) for one in variations for text in one.requirements]
    prefixes = [Path(interpreter_of(one)).parent.parent for one in variations if one.python]
    return [
        *(path for path in paths if path and path.is_file()),
        *(
            one
            for one in prefixes
            if (one / "pyvenv.cfg").exists() or (one / "conda-meta").exists()
        ),
    ]
