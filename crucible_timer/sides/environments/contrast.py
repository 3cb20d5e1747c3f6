"""What differs between two sides' environments, as far as it can be read from them."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from crucible_timer.model.environment import Variation
from crucible_timer.redaction import redact_parameter
from crucible_timer.sides.environments.host import distributions_in
from crucible_timer.sides.environments.overlay import Overlay
from crucible_timer.sides.environments.varied import VariedOverlay

_GPU_PACKAGE = re.compile("torch|triton|nvidia|cuda|cupy|jax")


def differences(sides: tuple[Overlay, Overlay], asked: tuple[Variation, Variation]) -> list[str]:
    """List the differences, such as "triton 3.5.1 → 3.6.0". What was asked for comes first."""
    steps = {}
    if asked[0].python or asked[1].python:
        hosts = (side.venv.host for side in sides)
        steps["Python"] = [
            f"{h.version} in {_short(h.prefixes[0], asked[0].folder)}" for h in hosts
        ]
    for name in dict(asked[0].variables + asked[1].variables):
        values = [side.venv.given_variables(side.spec.env_vars).get(name) for side in sides]
        if values[0] != values[1]:
            steps[name] = [_value(name, *one) for one in zip(values, asked, strict=True)]
    steps |= _packages(sides, asked[0].folder)
    return [f"{name} {base} → {head}" for name, (base, head) in steps.items() if base != head]


def _value(name: str, value: str | None, variation: Variation) -> str:
    if value is None:
        return "unset"
    # A value that the user did not type may be a secret, and this text is posted.
    return redact_parameter(name, repr(value)) if name in dict(variation.variables) else "inherited"


def _packages(sides: tuple[Overlay, Overlay], start: Path) -> dict[str, list[str]]:
    base, head = versions = [_versions(side) for side in sides]
    asked = [name for side in sides if isinstance(side, VariedOverlay) for name in side.asked]
    layered = [name for side in sides for name in side.venv.layer.versions]
    # Two whole environments have many packages that only one has, and that nothing imports.
    one_sided = filter(_GPU_PACKAGE.search, base.keys() ^ head.keys())
    others = sorted({*(base.keys() & head.keys()), *layered, *one_sided})
    steps = {}
    for name in (*asked, *sorted(others, key=lambda name: not _GPU_PACKAGE.search(name))):
        steps[name] = [one.get(name, "absent") for one in versions]
        if base.get(name) == head.get(name):  # it may be another build of that version
            sources = [side.venv.layer.sources.get(name) for side in sides]
            steps[name] = [
                f"{version} from {_short(source, start)}" if source else version
                for version, source in zip(steps[name], sources, strict=True)
            ]
    return steps


def _versions(side: Overlay) -> dict[str, str]:
    """Give each package's version, with the matrix's additions and without what is lent."""
    added = distributions_in([side.venv.packages]) if side.venv.requirements else {}
    return side.venv.host.packages | {name: found.version for name, found in added.items()}


def _short(place: str, start: Path) -> str:
    path = Path(unquote(urlsplit(place).path) if place.startswith("file:") else place)
    if path.is_relative_to(start):
        return str(path.relative_to(start))
    return str(path) if path.is_absolute() else place
