"""Failures that a user can act on."""


class SyncError(Exception):
    """Its message is one line that names the cause and the fix."""


class LinkDownError(SyncError):
    """The centre did not answer, or something else answered for it. Trying again may work."""


class RefusedError(SyncError):
    """The centre, or a proxy before it, would not take what a request held."""


class TooLargeError(SyncError):
    """A request past the centre's limit."""


class AccessError(SyncError):
    """A code, token, password or session that the centre does not accept."""


class ThrottledError(SyncError):
    """Too many failed attempts."""


class NotFoundError(SyncError):
    """No such case, picture or bundle at the centre."""
