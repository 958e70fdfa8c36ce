"""A bundle of one real, tiny graph, which compiles in a moment."""

import numpy as np
import pytest

from models.bundle import seal
from models.manifest import Part
from models.runtimes.known_answers import KnownAnswer

PART = Part(preprocessing=1, classes=("NORMAL",), evidence={}, sources=(), reference={}, decision={})


def toy(folder, version, parent=None, wrong=False, padding=0):
    onnx = pytest.importorskip("onnx")
    (folder / "toy").mkdir(parents=True)
    text = '<ir_version: 10, opset_import: ["" : 17]> toy (float[1, 4] x) => (float[1, 4] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), folder / "toy/negate.onnx")
    given = np.arange(4, dtype=np.float32)[None]
    KnownAnswer({"x": given}, {"y": given if wrong else -given}).save_beside(folder / "toy/negate.onnx")
    (folder / "toy/padding.weights").write_bytes(np.random.default_rng(0).bytes(padding))
    return seal(folder, {"toy": PART}, version, parent)
