"""OpenVINO, on the CPU or an Intel GPU."""

import os
import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

import openvino

from models.runtimes import mapped_files
from models.runtimes import openvino_rewrites as rewrites
from models.runtimes.backend import Graph, Tensors
from models.runtimes.processor import has_vnni

FLOAT = "-float"
"""The INT8 weights with float activations: 16-bit where the device has it, else 32. Some devices run it faster."""


@cache
def _core() -> Any:
    return openvino.Core()


def devices() -> list[str]:
    # NPUs are left out: Swin has compiled cleanly on one and been wrong on every image.
    found = sorted({name.split(".")[0] for name in _core().available_devices} & {"CPU", "GPU"})
    return [name + precision for name in found for precision in ("", FLOAT)]


def compile_graph(graph: Path, device: str, parallel: bool, cache: Path | None) -> Graph:
    source = _source(graph, device)
    device = device.removesuffix(FLOAT)
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "THROUGHPUT" if parallel else "LATENCY"}
    if device == "CPU":
        # Pinned threads stall behind the decoder and the screen, which share these few cores.
        settings |= {"ENABLE_CPU_PINNING": False, "NUM_STREAMS": str(os.cpu_count() if parallel else 1)}
        settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 0  # or float activations are rounded after all
        if "ONEDNN_MAX_CPU_ISA" in os.environ:  # capped to stand for an older box, it would still pick BF16 and fail
            settings["INFERENCE_PRECISION_HINT"] = "f32"
    model = _through(cache, source, device, settings) if cache else _core().compile_model(source, device, settings)
    names = {name: index for index, output in enumerate(model.outputs) for name in output.names}
    local = threading.local()

    def run(inputs: Tensors) -> Tensors:
        if not hasattr(local, "request"):
            local.request = model.create_infer_request()
        outputs = local.request.infer(dict(inputs))
        return {name: outputs[index] for name, index in names.items()}

    return run


def _through(cache: Path, source: Any, device: str, settings: dict[str, Any]) -> Any:
    """OpenVINO repacks the weights and keeps the originals too. Only those mapped from its cache can be let go."""
    load = partial(_core().compile_model, source, device, settings | {"CACHE_DIR": str(cache)})
    with mapped_files.released(cache):
        model = load()
        if device == "CPU" and not model.get_property("LOADED_FROM_CACHE"):
            del model
            model = load()
    return model


def _source(graph: Path, device: str) -> Any:
    if device.endswith(FLOAT):
        return rewrites.float_activations(_core().read_model(graph))
    return rewrites.without_vnni(_core().read_model(graph)) if device == "CPU" and not has_vnni() else graph
