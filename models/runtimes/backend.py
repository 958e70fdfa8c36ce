"""What every runtime offers."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

Tensors = Mapping[str, NDArray[Any]]
Graph = Callable[[Tensors], Tensors]
"""A compiled network, from named inputs to named outputs. Safe to call from several threads."""
