"""A stored input and output for each graph, which catch a backend that compiles it and then answers wrongly."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models.bundle import Bundle
from models.errors import BackendError
from models.runtimes.backend import Graph, Tensors

TOLERANCE = 0.2
"""Error relative to the spread of the right answer. Runtimes round INT8 differently; a faulty one is near 1."""
WIDER = {"heat": 0.5}
"""INT8 clips the peaks of LayerCAM's gradients, and a backend with float activations rightly does not."""
OUTLINED = "maps"
"""Its first map is the optic disc: so few pixels that it can lose most of them while the whole is 5% off."""


@dataclass(frozen=True)
class KnownAnswer:
    inputs: Tensors
    outputs: Tensors

    @classmethod
    def of(cls, bundle: Bundle, graph: str) -> "KnownAnswer":
        stored = bundle.arrays(graph.removesuffix(".onnx") + ".known.npz")
        return cls(_named(stored, "input."), _named(stored, "output."))

    def save_beside(self, graph: Path) -> None:
        arrays: dict[str, Any] = {f"input.{name}": array for name, array in self.inputs.items()}
        arrays |= {f"output.{name}": array for name, array in self.outputs.items()}
        np.savez_compressed(graph.with_suffix(".known.npz"), **arrays)

    def check(self, graph: Graph) -> None:
        answers = graph(self.inputs)
        for name, expected in self.outputs.items():
            error = np.linalg.norm(answers[name] - expected) / np.linalg.norm(expected - expected.mean())
            if name == OUTLINED:
                area, right = (int((maps[:, 0] > 0).sum()) for maps in (answers[name], expected))
                error = np.maximum(error, abs(area - right) / max(right, 1))
            if not error <= WIDER.get(name, TOLERANCE):  # also true of NaN
                raise BackendError(f"it gave a wrong answer to a known input ({error:.0%} off)")


def _named(arrays: Mapping[str, Any], prefix: str) -> Tensors:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
