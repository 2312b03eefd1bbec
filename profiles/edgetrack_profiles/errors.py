"""The one exception that users are meant to see."""


class EdgetrackError(Exception):
    """A fault in the input or the environment. Its text names the cause, and needs no traceback."""
