"""From a PyTorch module to an INT8 ONNX graph that OpenVINO, ONNX Runtime and TensorRT all take, and back.

TensorRT sets the rules: symmetric signed INT8 with zero point 0, per-channel weights, float bias, and opset 17
so that LayerNorm is one node. Python 3.10's onnxruntime sets the IR version.
"""

import hashlib
import io
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import external_data_helper, numpy_helper
from onnxruntime import quantization
from torch import nn

from models.runtimes import onnxruntime_backend
from models.runtimes.backend import Tensors
from models.runtimes.known_answers import KnownAnswer

OPSET = 17
IR_VERSION = 10
TRANSPOSED = ".T"
EXTERNAL_BYTES = 1024
ALIGNMENT = 64


def to_onnx(module: nn.Module, inputs: Tensors, outputs: Sequence[str]) -> onnx.ModelProto:
    """A float graph of fixed shape whose weights keep their names. Fold batch norms into `module` first."""
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of each shape that it fixes, and all are meant to be
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(array) for array in inputs.values()),
            buffer,
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _store_transposes(model.graph)
    return model


def quantise(model: onnx.ModelProto, images: Iterable[Tensors], operators: Sequence[str]) -> onnx.ModelProto:
    """Quantise `operators` to INT8, with activation ranges from real `images`.

    Use `["MatMul"]` for a transformer, and `["Conv", "Relu", "Add", "MaxPool"]` for a convolutional network.
    """

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(images)

        def get_next(self) -> Tensors | None:
            return next(self.remaining, None)

    weights = {tensor.name for tensor in model.graph.initializer}
    results = {output.name for output in model.graph.output}
    in_float = [
        node.name
        for node in model.graph.node
        if (node.op_type == "MatMul" and node.input[1] not in weights) or results & set(node.output)
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            Reader(),
            op_types_to_quantize=list(operators),
            nodes_to_exclude=in_float,
            per_channel=True,
            extra_options={
                "ActivationSymmetric": True,
                "WeightSymmetric": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": ["MatMul"],
                "CalibMovingAverage": True,  # the mean of each image's extremes, so one outlier sets no range
            },
        )
        return onnx.load(target)


def save(graphs: Mapping[str, tuple[onnx.ModelProto, Tensors]], weights: Path) -> None:
    """Write each named graph and its known answer beside `weights`, one file that holds every tensor once.

    Each graph comes with the input for its known answer, which ships: draw it, do not take it from a patient.
    """
    weights.parent.mkdir(parents=True, exist_ok=True)
    offsets: dict[bytes, int] = {}
    with weights.open("wb") as file:
        for name, (model, _) in graphs.items():
            for tensor in _tensors(model.graph):
                if len(tensor.raw_data) >= EXTERNAL_BYTES:
                    digest = hashlib.sha256(tensor.raw_data).digest()
                    if digest not in offsets:
                        offsets[digest] = file.tell()
                        file.write(tensor.raw_data + bytes(-len(tensor.raw_data) % ALIGNMENT))
                    external_data_helper.set_external_data(tensor, weights.name, offsets[digest], len(tensor.raw_data))
                    tensor.ClearField("raw_data")
            model.ir_version = IR_VERSION
            del model.graph.value_info[:]
            del model.opset_import[:]
            model.opset_import.add(domain="", version=OPSET)
            weights.with_name(name).write_bytes(model.SerializeToString())
    for name, (_, probe) in graphs.items():
        path = weights.with_name(name)
        KnownAnswer(probe, onnxruntime_backend.compile_graph(path, "CPU", True, None)(probe)).save_beside(path)


def weights_of(graph: Path) -> dict[str, torch.Tensor]:
    """The state dict of the module that `graph` was exported from, as near as INT8 keeps it."""
    model = onnx.load(graph)
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in arrays:
            steps, scale = arrays[node.input[0]], arrays[node.input[1]]
            shape = [1] * steps.ndim
            shape[next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)] = -1
            arrays[node.input[0].removesuffix("_quantized")] = steps * scale.reshape(shape)
    return {
        name.removesuffix(TRANSPOSED): torch.from_numpy(np.array(array.T if name.endswith(TRANSPOSED) else array))
        for name, array in arrays.items()
        if not name.endswith(("_quantized", "_scale", "_zero_point"))
    }


def _tensors(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """Every stored tensor, once constants have been moved among the weights so that they can be shared."""
    for node in [node for node in graph.node if node.op_type == "Constant"]:
        graph.initializer.append(node.attribute[0].t)
        graph.initializer[-1].name = node.output[0]
        graph.node.remove(node)
    return list(graph.initializer)


def _store_transposes(graph: onnx.GraphProto) -> None:
    """A linear layer is traced as a transpose and a product, but the quantiser needs the product's own weight."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    renamed = {}
    for node in [node for node in graph.node if node.op_type == "Transpose" and node.input[0] in stored]:
        renamed[node.output[0]] = name = node.input[0] + TRANSPOSED
        stored[name] = numpy_helper.from_array(numpy_helper.to_array(stored[node.input[0]]).T, name)
        graph.node.remove(node)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    used = {name for node in graph.node for name in node.input}
    kept = [tensor for name, tensor in stored.items() if name in used]
    graph.ClearField("initializer")
    graph.initializer.extend(kept)
