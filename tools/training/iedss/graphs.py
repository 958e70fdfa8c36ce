"""The four networks as INT8 graphs, and back again."""

import copy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

from firmware_bridge.phantoms import fundus
from models.arrays import Pixels
from models.bundle import Bundle
from models.iedss.view import Photo, network_input
from tools.training import export

Network = TypeVar("Network", bound=nn.Module)

OPERATORS = ("Conv", "Relu", "Add", "MaxPool", "Concat", "Resize", "Mul", "Sigmoid")
CALIBRATION_IMAGES = 24


def save(
    network: nn.Module, graphs: Mapping[str, int], outputs: Sequence[str], views: Sequence[Pixels], out: Path
) -> None:
    """Write `network` once for each graph's name and side. Real `views`, of any size, set the activations' ranges."""
    folded = fold(network)
    chosen = views[:: max(len(views) // CALIBRATION_IMAGES, 1)]
    phantom = Photo.of(fundus.draw("dr"))
    models = {}
    for name, side in graphs.items():
        # In steps of 8 grey levels, the stored answer's input takes half the room.
        probe = {"view": network_input(phantom.view(phantom.whole(side), blur=side / 14, gain=4.0) & 0xF8)}
        images = ({"view": network_input(_fitted(view, side))} for view in chosen)
        models[Path(name).name] = (
            export.quantise(_constants_folded(export.to_onnx(folded, probe, outputs)), images, OPERATORS),
            probe,
        )
    first = out / next(iter(graphs))
    export.save(models, first.with_suffix(".weights"))
    norms = {
        f"{name}.{key}": value.numpy()
        for _, (name, norm) in _pairs(network)
        for key, value in norm.state_dict().items()
    }
    np.savez_compressed(first.with_suffix(".norms.npz"), allow_pickle=False, **norms)


def fold(network: nn.Module) -> nn.Module:
    """A copy with each batch norm folded into the convolution before it."""
    folded = copy.deepcopy(network).eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    for (name, convolution), (norm_name, norm) in list(_pairs(folded)):
        folded.set_submodule(name, nn.utils.fuse_conv_bn_eval(convolution, norm))
        folded.set_submodule(norm_name, nn.Identity())
    return folded  # type: ignore[no-any-return]


def restore(network: Network, bundle: Bundle, graph: str) -> Network:
    """Load a bundle's weights. The batch norms that it keeps beside each graph undo the folding."""
    bundle.path(graph.removesuffix("onnx") + "weights")
    state = export.weights_of(bundle.path(graph))
    state |= {name: torch.from_numpy(a) for name, a in bundle.arrays(graph.removesuffix("onnx") + "norms.npz").items()}
    for (name, _), (norm_name, norm) in _pairs(network):
        gain = state[f"{norm_name}.weight"] / (state[f"{norm_name}.running_var"] + norm.eps).sqrt()
        state[f"{name}.weight"] = (state[f"{name}.weight"] / gain[:, None, None, None]).nan_to_num(0, 0, 0)
    network.load_state_dict({name: state[name] for name in network.state_dict()})
    return network


def _constants_folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The tracer builds each upsampling factor with a Concat, which would be quantised with the rest."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)


def _pairs(network: nn.Module) -> Iterator[tuple[tuple[str, nn.Conv2d], tuple[str, nn.BatchNorm2d]]]:
    for (name, first), (next_name, second) in pairwise(network.named_modules()):
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
            yield (name, first), (next_name, second)


def _fitted(view: Pixels, side: int) -> Pixels:
    """The middle of a view, mirrored outwards if it is too small."""
    padded = cv2.copyMakeBorder(view, *(max(0, side - len(view) + 1) // 2,) * 4, cv2.BORDER_REFLECT)
    start = (len(padded) - side) // 2
    return padded[start : start + side, start : start + side]
