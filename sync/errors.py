"""Failures that a user can act on."""


class SyncError(Exception):
    """Its message is one line that names the cause and the fix."""
