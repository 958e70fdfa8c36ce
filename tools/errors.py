"""Failures that a user can act on."""


class ToolError(Exception):
    """Its message is one line that names the cause and the fix."""
