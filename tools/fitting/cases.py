"""A labelled image once the networks have seen it."""

from dataclasses import dataclass

from models.arrays import Floats
from tools.dataset import Example


@dataclass(frozen=True)
class Case:
    example: Example
    features: Floats
    """Its `Reading.features`."""
