"""The four networks as INT8 graphs, and back again."""

import copy
import re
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
from onnx import numpy_helper
from torch import nn

from firmware_bridge.phantoms import fundus
from models.arrays import Pixels
from models.bundle import Bundle
from models.iedss.view import LEVELS, Photo, network_input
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
    models = {}
    for name, side in graphs.items():
        probe = {"view": network_input(_probe(side))}
        images = ({"view": network_input(_fitted(view, side))} for view in chosen)
        model = export.quantise(_constants_folded(export.to_onnx(folded, probe, outputs)), images, OPERATORS)
        _set_ranges(model)
        _fence_concats(model)
        models[Path(name).name] = model, probe
    first = out / next(iter(graphs))
    export.save(models, first.with_suffix(".weights"))
    for name in graphs:
        compact_answer(out / name)
    norms = {
        f"{name}.{key}": value.numpy()
        for _, (name, norm) in _pairs(network)
        for key, value in norm.state_dict().items()
    }
    np.savez_compressed(first.with_suffix(".norms.npz"), allow_pickle=False, **norms)


def compact_answer(graph: Path) -> None:
    """Whole maps of float32 would take megabytes. Rounded to about a fiftieth of their spread, they compress well."""
    file = graph.with_suffix(".known.npz")
    with np.load(file) as stored:
        arrays = dict(stored)
    for name in (name for name in arrays if name.startswith("output.")):
        step = 2 ** np.floor(np.log2(arrays[name].std() / 32))
        arrays[name] = ((arrays[name] / step).round() * step).astype(np.float32)
    np.savez_compressed(file, allow_pickle=False, **arrays)


def fold(network: nn.Module) -> nn.Module:
    """A copy with each batch norm folded into the convolution before it."""
    folded = copy.deepcopy(network).eval().to(memory_format=torch.contiguous_format)
    for (name, convolution), (norm_name, norm) in list(_pairs(folded)):
        folded.set_submodule(name, nn.utils.fuse_conv_bn_eval(convolution, norm))
        folded.set_submodule(norm_name, nn.Identity())
    return folded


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


def _probe(side: int) -> Pixels:
    """A drawn eye with a photo's grain. On flat colour, rounding errors add up instead of cancelling."""
    phantom = Photo.of(fundus.draw("dr"))
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 30, (side, side, 2)), (0, 0), 1)
    return (phantom.view(phantom.whole(side), blur=side / 14, gain=4.0) + grain).clip(1, 255).astype(np.uint8)


def _constants_folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The tracer builds each upsampling factor with a Concat, which would be quantised with the rest."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)


def _set_ranges(model: onnx.ModelProto) -> None:
    """Calibration takes the typical extremes, which suits all but the input and the layer that is pooled."""
    for tensor in model.graph.initializer:
        if re.fullmatch(r"(view|/Slice.*)_scale", tensor.name):  # the views' own grey levels, so nothing is rounded
            tensor.CopyFrom(numpy_helper.from_array(np.array(1 / LEVELS, np.float32), tensor.name))
        elif re.fullmatch(r"/neck/.*_output_0_scale", tensor.name):  # its maximum is highest in the sickest eyes
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(2 * numpy_helper.to_array(tensor)), tensor.name))


def _fence_concats(model: onnx.ModelProto) -> None:
    """OpenVINO moves a quantiser up through a Concat and loses its scale. A Clip that clips nothing stops it."""
    limits = {"fence.low": 0, "fence.high": 999}  # all that is joined has been through a ReLU
    nodes = model.graph.node
    for index in reversed([index for index, node in enumerate(nodes) if node.op_type == "Concat"]):
        joined = nodes[index].output[0]
        if joined not in {output.name for output in model.graph.output}:
            nodes[index].output[0] = f"{joined}.unfenced"
            nodes.insert(index + 1, onnx.helper.make_node("Clip", [f"{joined}.unfenced", *limits], [joined]))
    if any(node.op_type == "Clip" for node in nodes):
        model.graph.initializer.extend(numpy_helper.from_array(np.array(v, np.float32), k) for k, v in limits.items())


def _pairs(network: nn.Module) -> Iterator[tuple[tuple[str, nn.Conv2d], tuple[str, nn.BatchNorm2d]]]:
    for (name, first), (next_name, second) in pairwise(network.named_modules()):
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
            yield (name, first), (next_name, second)


def _fitted(view: Pixels, side: int) -> Pixels:
    """The middle of a view, mirrored outwards if it is too small."""
    padded = cv2.copyMakeBorder(view, *(max(0, side - len(view) + 1) // 2,) * 4, cv2.BORDER_REFLECT)
    start = (len(padded) - side) // 2
    return padded[start : start + side, start : start + side]
