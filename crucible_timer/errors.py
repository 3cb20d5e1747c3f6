"""The exceptions that commands show without a traceback."""


class CrucibleError(Exception):
    """Something the user can fix. The message names the cause and the cure."""


class NothingToMeasureError(CrucibleError):
    """What the user named has no case, which has an exit status of its own."""
