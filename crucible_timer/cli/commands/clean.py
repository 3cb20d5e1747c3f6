"""`crucible-timer clean`."""

from crucible_timer.cli.options import ConfigFile
from crucible_timer.phrases import format_bytes


def command(config: ConfigFile = None) -> None:
    """Remove the builds, copies and caches that are kept for this repository. Results stay."""
    from crucible_timer.workflows.clean import run_clean

    freed = run_clean(config)
    print(f"Removed {format_bytes(freed)}" if freed else "Nothing is kept for this repository")
