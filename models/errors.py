"""Failures that a user can act on."""


class ModelError(Exception):
    """Its message is one line that names the cause and the fix."""


class BundleError(ModelError):
    """A bundle is missing, damaged or made for another release."""


class BackendError(ModelError):
    """A runtime cannot load a graph, or answers it wrongly."""
