"""The error that users are meant to read."""


class RadflowError(Exception):
    """Bad input or a bad set-up. The message is one line that names the cause and the way out."""
