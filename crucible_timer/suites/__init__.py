"""Where cases come from. A module here that has `from_config` is one kind of suite."""
