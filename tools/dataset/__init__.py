"""Labelled images, as a clinic lists them for `train`, `evaluate` and `adapt`."""

from tools.dataset.example import Example, load
from tools.dataset.manifest import SPLITS, read_manifest

__all__ = ["SPLITS", "Example", "load", "read_manifest"]
