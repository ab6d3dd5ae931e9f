"""The error that a user can act on."""


class OtolithError(Exception):
    """Bad input or a missing resource. The message is one line that names the cause."""
