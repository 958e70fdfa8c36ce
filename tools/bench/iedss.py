"""Photo grading, stage by stage, and with the training extra its ratio to the same networks in PyTorch."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import cv2

from device.screening import grade_file
from device.triage import Table
from firmware_bridge import formats
from firmware_bridge.decoder import Decoder
from firmware_bridge.phantoms import fundus
from models.bundle import Bundle
from models.engine import Engine
from models.iedss import cafpn, disc_classifier, preliminary_screen, unet
from models.iedss.cascade import Cascade
from models.iedss.view import Photo
from models.runtimes.backend import Graph, Tensors
from models.runtimes.processor import has_vnni
from models.runtimes.runtime import Runtime
from tools.bench.measure import Measure
from tools.bench.turns import Job, in_turns


def run(quick: bool, optos: Path | None = None) -> list[Measure]:
    """`optos` is a real ultra-wide export. Without it the photo is drawn."""
    with tempfile.TemporaryDirectory() as name, Decoder() as decoder:
        folder = Path(name)
        cv2.imwrite(str(folder / "standard.jpg"), cv2.resize(fundus.draw("dr"), None, fx=2, fy=2)[..., ::-1])
        if optos is None:
            optos = folder / "optos.jpg"
            cv2.imwrite(str(optos), fundus.draw_ultrawide("dr", side=4000)[..., ::-1])
        return list(_measure(folder, decoder, folder / "standard.jpg", optos, rounds=2 if quick else 5))


def _measure(folder: Path, decoder: Decoder, standard: Path, optos: Path, rounds: int) -> Iterator[Measure]:
    engine, table = Engine(Bundle.open(), cache=folder), Table.default()
    stages = Cascade(engine.bundle, Runtime(engine.bundle, engine.backend, folder)).stages
    photo = Photo.of(formats.read(optos)[0].frames[0])
    located = stages.locate(photo, "uwf")
    jobs: dict[str, Job] = {
        "Optos photo: decoding": lambda: decoder.read(optos),
        "Optos photo: localisation": lambda: stages.locate(photo, "uwf"),
        "Optos photo: lesion detection": lambda: stages.detect(located),
        "Optos photo: all four stages": lambda: stages.measure(photo, "uwf"),
        "Optos photo, file to result": lambda: grade_file(optos, decoder, engine, table),
        "standard photo, file to result": lambda: grade_file(standard, decoder, engine, table),
    }
    if rival := all(map(find_spec, ("torch", "timm", "onnx"))):
        paper = Cascade(engine.bundle, Runtime(engine.bundle, engine.backend, folder))
        paper.stages = replace(stages, graph=_eager(engine.bundle).__getitem__)
        jobs["Optos photo, paper stack"] = lambda: paper.read(formats.read(optos)[0].frames[0], "uwf")
    ms = in_turns({name: (job, 1) for name, job in jobs.items()}, rounds)

    for name, value in ms.items():
        yield Measure(name, value, "ms", at_most=1000 if name == "Optos photo, file to result" else None)
    if rival:
        ratio = ms["Optos photo, paper stack"] / ms["Optos photo, file to result"]
        detail = "both share the preprocessing and the choice of patches"
        yield Measure("Optos photo against the paper stack", ratio, "x", at_least=5 if has_vnni() else 2, detail=detail)


def _eager(bundle: Bundle) -> dict[str, Graph]:
    """The shipped weights in eager FP32. They must be the real ones, since the disc decides what runs next."""
    import torch

    from tools.training.iedss.cafpn import CAFPN
    from tools.training.iedss.graphs import restore
    from tools.training.iedss.resnext import ResNeXt
    from tools.training.iedss.unet import UNet

    torch.set_num_threads(os.cpu_count() or 1)

    def graph(network: torch.nn.Module, name: str, *outputs: str) -> Graph:
        restore(network, bundle, name).eval()

        @torch.no_grad()
        def call(inputs: Tensors) -> Tensors:
            answers = network(torch.from_numpy(inputs["view"]))
            return {key: a.numpy() for key, a in zip(outputs, answers if outputs[1:] else [answers], strict=True)}

        return call

    graphs = {name: graph(ResNeXt(), name, "embedding") for name in (preliminary_screen.GRAPH, disc_classifier.GRAPH)}
    graphs |= dict.fromkeys((unet.GRAPH, unet.WIDE_GRAPH), graph(UNet(), unet.GRAPH, "maps"))
    return graphs | {cafpn.GRAPH: graph(CAFPN(), cafpn.GRAPH, "classes", "boxes")}
