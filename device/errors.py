"""Failures that a user can act on."""


class DeviceError(Exception):
    """Its message is one line that names the cause and the fix."""


class StoreError(DeviceError):
    """The database or the disk under it cannot be used."""


class DamagedError(StoreError):
    """The database's content is corrupt, so trying again will not help."""
