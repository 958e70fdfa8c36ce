"""Failures that a user can act on."""


class BridgeError(Exception):
    """Its message is one line that names the cause and the fix."""


class UnreadableError(BridgeError):
    """A file that yields no capture."""


class NotForGradingError(BridgeError):
    """A sound file that cameras send beside their scans, such as a report or a localiser. It is no failed capture."""
