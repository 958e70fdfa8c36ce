"""ONNX Runtime, with TensorRT, CUDA or the CPU."""

from pathlib import Path
from typing import Any

import onnxruntime

from models.errors import BackendError
from models.runtimes.backend import Graph, Tensors
from models.runtimes.processor import has_vnni

PROVIDERS = {"TensorRT": "TensorrtExecutionProvider", "CUDA": "CUDAExecutionProvider", "CPU": "CPUExecutionProvider"}


def devices() -> list[str]:
    return [name for name, provider in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]


def compile_graph(graph: Path, device: str, parallel: bool, cache: Path | None) -> Graph:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if parallel else 0
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.x64quantprecision", "0" if has_vnni() else "1")
    session = onnxruntime.InferenceSession(
        graph,
        options,
        providers=[(PROVIDERS[device], _options(device, cache))],
        disabled_optimizers=["MatMulAddFusion"],  # it turns INT8 products into float Gemms, 3 times slower
    )
    # A provider that fails to load only logs a warning and leaves the work to the CPU.
    if session.get_providers()[0] != PROVIDERS[device]:
        raise BackendError(f"the {device} provider did not load")
    session.disable_fallback()
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Tensors) -> Tensors:
        return dict(zip(names, session.run(names, dict(inputs)), strict=True))

    return run


def _options(device: str, cache: Path | None) -> dict[str, Any]:
    if device != "TensorRT":
        return {}
    options: dict[str, Any] = {"trt_int8_enable": True, "trt_fp16_enable": True, "trt_layer_norm_fp32_fallback": True}
    return options | ({"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)} if cache else {})
