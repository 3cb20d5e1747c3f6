"""The adapter: asv's commands call the engine, and asv's environments are one kind of side."""


def setup() -> None:
    """Put the plugin in place. asv calls this when the config lists it."""
    from crucible_timer.asv_plugin.install import install

    install()
