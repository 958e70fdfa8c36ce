"""OpenVINO, on the CPU or an Intel GPU."""

import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

import openvino

from models.runtimes.backend import Graph, Tensors


@cache
def _core() -> Any:
    return openvino.Core()


def devices() -> list[str]:
    # NPUs are left out: Swin has compiled cleanly on one and been wrong on every image.
    return sorted({name.split(".")[0] for name in _core().available_devices} & {"CPU", "GPU"})


def compile_graph(graph: Path, device: str, parallel: bool, cache: Path | None) -> Graph:
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "THROUGHPUT" if parallel else "LATENCY"}
    if device == "CPU":
        # Pinned threads stall behind the decoder and the screen, which share these few cores.
        settings |= {"ENABLE_CPU_PINNING": False, "NUM_STREAMS": str(os.cpu_count() if parallel else 1)}
    if cache:
        settings["CACHE_DIR"] = str(cache)
    model = _core().compile_model(graph, device, settings)
    names = {name: index for index, output in enumerate(model.outputs) for name in output.names}
    local = threading.local()

    def run(inputs: Tensors) -> Tensors:
        if not hasattr(local, "request"):
            local.request = model.create_infer_request()
        outputs = local.request.infer(dict(inputs))
        return {name: outputs[index] for name, index in names.items()}

    return run
