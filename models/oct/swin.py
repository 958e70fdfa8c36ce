"""Run the quantised Swin-T on a preprocessed B-scan."""

from dataclasses import dataclass

from models.arrays import Floats, Pixels
from models.oct.preprocess import network_input
from models.runtimes.runtime import Runtime

STRIDE = 32  # input pixels to one token of the last stage


@dataclass(frozen=True)
class Features:
    embedding: Floats
    tokens: Floats
    """The last block's input, from which LayerCAM starts."""


def graph_name(height: int) -> str:
    return f"oct/swin_{height}.onnx"


def embed(runtime: Runtime, band: Pixels) -> Features:
    outputs = runtime.graph(graph_name(len(band)))({"band": network_input(band)})
    return Features(outputs["embedding"][0], outputs["tokens"])
