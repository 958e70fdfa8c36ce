"""What Retriage is measured against. Weights are random: they cost the same time as trained ones."""

import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import cv2
import nncf
import numpy as np
import onnx
import timm
import torch
from onnxruntime import InferenceSession, SessionOptions, quantization

from models.codes import OCT_CLASSES
from models.oct.preprocess import HEIGHT, WIDTH, network_input, prepare
from models.runtimes.runtime import available_backends
from tools.training.oct.swin import IMAGENET_WEIGHTS


def _stock_swin() -> Any:
    return timm.create_model(IMAGENET_WEIGHTS, img_size=(HEIGHT, WIDTH), num_classes=len(OCT_CLASSES)).eval()


def paper_stack() -> Callable[[Path], object]:
    """File to class and LayerCAM in timm and eager FP32, with the backward pass stopped at LayerCAM's layer."""
    torch.set_num_threads(os.cpu_count() or 1)
    network, seen = _stock_swin().requires_grad_(False), []

    def watch(module: object, inputs: object, output: torch.Tensor) -> None:
        seen.append(output.requires_grad_())

    network.layers[-1].blocks[-1].norm1.register_forward_hook(watch)

    def run(path: Path) -> object:
        canvas = prepare(np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))).canvas
        score = network(torch.from_numpy(network_input(canvas)).expand(1, 3, -1, -1)).max()
        activation = seen.pop()
        return (torch.autograd.grad(score, activation)[0].relu() * activation).sum(-1)

    return run


def stock_int8(folder: Path) -> dict[str, Callable[[], object]]:
    """timm's Swin-T at 3x256x448, exported plainly: the network alone, under each stock quantiser."""
    image = np.random.default_rng(0).random((1, 3, HEIGHT, WIDTH), np.float32)
    plain, dynamic = folder / "plain.onnx", folder / "dynamic.onnx"
    torch.onnx.export(
        _stock_swin(), (torch.from_numpy(image),), plain, input_names=["x"], opset_version=17, dynamo=False
    )

    quantization.quantize_dynamic(onnx.load(plain), dynamic, op_types_to_quantize=["MatMul", "Gemm"])
    options = SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it steals from the next in turn
    session = InferenceSession(dynamic, options, providers=["CPUExecutionProvider"])
    rivals: dict[str, Callable[[], object]] = {"ONNX Runtime dynamic": lambda: session.run(None, {"x": image})}

    if "openvino:CPU" in available_backends():
        import openvino

        core = openvino.Core()
        with redirect_stdout(io.StringIO()):
            quantised = nncf.quantize(
                core.read_model(plain), nncf.Dataset([image]), model_type=nncf.ModelType.TRANSFORMER, subset_size=1
            )
        request = core.compile_model(quantised, "CPU").create_infer_request()
        rivals["OpenVINO with NNCF"] = lambda: request.infer([image])
    return rivals
