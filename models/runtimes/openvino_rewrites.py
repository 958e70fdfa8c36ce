"""Other spellings of a shipped graph, for devices on which OpenVINO runs it slowly or wrongly as it stands.

OpenVINO reads a QuantizeLinear and DequantizeLinear pair as a FakeQuantize, then a chain that ends in a Multiply.
"""

from typing import Any

import numpy as np
from openvino import opset13 as ops
from openvino import passes

NEVER_NEGATIVE = ("Relu", "MaxPool", "Minimum")  # the last is how OpenVINO reads a Clip, and ours start at 0
DEQUANTISING = ("Multiply", "Subtract", "Convert", "Reshape")


def float_activations(model: Any) -> Any:
    """The INT8 weights with no rounding between layers."""
    for quantiser in _nodes(model, "FakeQuantize"):
        _replace_pair(quantiser, quantiser.input_value(0))
    if not _nodes(model, "MatMul"):  # with weights left in INT8, float convolutions come out wrong
        folding = passes.Manager()
        folding.register_pass(passes.ConstantFolding())
        folding.run_passes(model)
    return model


def without_vnni(model: Any) -> Any:
    """The same arithmetic, for a processor that adds pairs of INT8 products in 16 bits."""
    for quantiser in _nodes(model, "FakeQuantize"):
        if quantiser.input_value(0).get_node().get_type_name() in NEVER_NEGATIVE:
            _make_unsigned(quantiser)
    for convolution in _nodes(model, "Convolution"):
        _make_float_if_signed(convolution)
    for product in _nodes(model, "MatMul"):
        _make_convolution(product)
    return model


def _make_unsigned(quantiser: Any) -> None:
    """Signed inputs are shifted up by 128, and then overflow those 16 bits. Values of 0 to 127 never can."""
    peak = _peak(quantiser)
    limits = np.float32(0), peak * np.float32(255 / 127)
    clipped = ops.clamp(quantiser.input_value(0), 0, float(peak))
    _replace_pair(quantiser, ops.fake_quantize(clipped, *limits, *limits, 256).output(0))


def _make_float_if_signed(convolution: Any) -> None:
    """The few that are left overflow too. In the U-Net's first layer, that can shrink the disc by a third."""
    inputs, rescaled = (port.get_node() for port in convolution.input_values())
    quantiser = _source(inputs, "FakeQuantize")
    if quantiser is not None and quantiser.input_value(1).get_node().data.item() < 0:
        weights = _source(rescaled, "Constant").data * _scales(rescaled)
        convolution.input(0).replace_source_output(quantiser.input_value(0))
        convolution.input(1).replace_source_output(ops.constant(weights).output(0))


def _make_convolution(product: Any) -> None:
    """A linear layer as a 1x1 convolution, whose AVX2 kernel is over twice as fast. The transposes cost nothing."""
    inputs, rescaled = (port.get_node() for port in product.input_values())
    quantiser, weights = _source(inputs, "FakeQuantize"), _source(rescaled, "Constant")
    if quantiser is None or weights is None:  # attention multiplies two activations, in float
        return
    limits = _peak(quantiser) * np.float32(-128 / 127), _peak(quantiser)
    pixels = ops.transpose(ops.reshape(quantiser.input_value(0), [1, 1, -1, len(weights.data)], False), [0, 3, 1, 2])
    kernel = ops.multiply(ops.convert(ops.unsqueeze(ops.transpose(weights, [1, 0]), [2, 3]), "f32"), _scales(rescaled))
    mixed = ops.convolution(ops.fake_quantize(pixels, *limits, *limits, 256), kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    product.output(0).replace(ops.reshape(ops.transpose(mixed, [0, 2, 3, 1]), list(product.shape), False).output(0))


def _nodes(model: Any, kind: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def _peak(quantiser: Any) -> np.float32:
    return np.float32(quantiser.input_value(2).get_node().data.item())


def _scales(rescaled: Any) -> Any:
    return _source(rescaled.input_value(1).get_node(), "Constant").data.reshape(-1, 1, 1, 1)


def _source(node: Any, kind: str) -> Any:
    while node.get_type_name() in DEQUANTISING:
        node = node.input_value(0).get_node()
    return node if node.get_type_name() == kind else None


def _replace_pair(node: Any, replacement: Any) -> None:
    if node.get_type_name() == "Multiply":
        node.output(0).replace(replacement)
        return
    for port in node.output(0).get_target_inputs():
        _replace_pair(port.get_node(), replacement)
