"""The one exception that commands show without a traceback."""


class CrucibleError(Exception):
    """Something the user can fix. The message names the cause and the cure."""
