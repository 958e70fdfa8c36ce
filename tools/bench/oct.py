"""OCT grading, and with the training extra its ratio to the paper's stack and to stock INT8, in turns in one run."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from device.screening import grade_file
from device.service import RETRIAGE
from device.triage import Table
from firmware_bridge import formats
from firmware_bridge.decoder import Decoder
from firmware_bridge.formats.files import find
from firmware_bridge.phantoms import oct as phantoms
from firmware_bridge.simulator.shot import Shot
from models.bundle import Bundle
from models.engine import Engine
from models.oct import quality, swin
from models.oct.preprocess import prepare
from models.runtimes.processor import has_vnni
from models.runtimes.runtime import Runtime
from tools.bench.measure import Measure
from tools.bench.turns import Job, in_turns
from tools.errors import ToolError

SLICES = 128


def run(quick: bool, images: Path | None = None) -> list[Measure]:
    """`images` is a folder of real B-scans. Without it the scans are drawn."""
    with tempfile.TemporaryDirectory() as name, Decoder() as decoder:
        folder, count = Path(name), 60 if quick else 600
        files = _sample(images, count) if images else _drawn(folder, count)
        return list(_measure(folder, decoder, files, rounds=2 if quick else 5))


def _measure(folder: Path, decoder: Decoder, files: Sequence[Path], rounds: int) -> Iterator[Measure]:
    engine, table, few = Engine(Bundle.open(), cache=folder), Table.default(), files[:20]
    runtime = Runtime(engine.bundle, engine.backend, folder)
    frames = [formats.read(path)[0].frames[0] for path in few]
    scans = [prepare(frame) for frame in frames]
    explained = [path for path, frame in zip(few, frames, strict=True) if engine.read([frame]).heat is not None] or few
    volume = folder / "volume.dcm"
    grey = [frame if frame.ndim == 2 else frame[..., 1] for frame in frames]
    slices = [cv2.resize(frame, (512, 496)) for frame in grey]
    spacing = (float(np.median([len(f) / f.shape[1] for f in grey])) * 3 / 496, 6 / 512)  # keeps their proportions
    volume.write_bytes(Shot([slices[index % len(slices)] for index in range(SLICES)], spacing=spacing).encode())

    jobs: dict[str, tuple[Job, int]] = {
        "decode": (lambda: [decoder.read(path) for path in few], len(few)),
        "preprocess": (lambda: [quality.assess(prepare(frame)) for frame in frames], len(few)),
        "network": (lambda: [swin.embed(runtime, scan.band) for scan in scans], len(few)),
        "scan": (lambda: [grade_file(path, decoder, engine, table) for path in explained], len(explained)),
        "volume": (lambda: grade_file(volume, decoder, engine, table), 1),
        "start": (lambda: _screen(files[:1], folder), 1),
        "folder": (lambda: _screen(files, folder), len(files)),
    }
    stock: dict[str, Job] = {}
    if all(map(find_spec, ("torch", "timm", "nncf"))):
        from tools.bench import rivals

        stock, paper = rivals.stock_int8(folder), rivals.paper_stack()
        jobs |= {name: (_repeated(job, 20), 20) for name, job in stock.items()}
        jobs["paper"] = (lambda: [paper(path) for path in explained[:5]], len(explained[:5]))
    ms = in_turns(jobs, rounds)

    yield Measure("B-scan: decoding", ms["decode"], "ms")
    yield Measure("B-scan: preprocessing and quality", ms["preprocess"], "ms")
    yield Measure("B-scan: Swin-T", ms["network"], "ms", detail=engine.backend)
    yield Measure("B-scan: file to result with LayerCAM", ms["scan"], "ms")
    yield Measure("`screen` on a folder, per scan", ms["folder"], "ms", detail=f"{len(files)} scans, start-up included")
    yield Measure(f"{SLICES}-slice volume, file to result", ms["volume"], "ms")
    yield Measure("`screen` on one scan, from process start", ms["start"], "ms", at_most=2000)
    if stock:
        best = min(stock, key=ms.__getitem__)
        yield Measure("stock INT8, the network alone", ms[best], "ms", detail=best)
        yield Measure("paper stack, file to LayerCAM", ms["paper"], "ms")
        yield Measure("Swin-T against stock INT8", ms[best] / ms["network"], "x", at_least=2)
        yield Measure("`screen` on a folder against stock INT8", ms[best] / ms["folder"], "x", at_least=2)
        yield Measure("volume against stock INT8", SLICES * ms[best] / ms["volume"], "x", at_least=2)
        yield Measure("B-scan against the paper stack", ms["paper"] / ms["scan"], "x", at_least=10 if has_vnni() else 4)


def _repeated(job: Job, count: int) -> Job:
    return lambda: [job() for _ in range(count)]


def _screen(files: Sequence[Path], folder: Path) -> None:
    command = [*RETRIAGE, "screen", "--json", *map(str, files)]
    environment = os.environ | {"RETRIAGE_HOME": str(folder / "home")}
    if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL).returncode:
        raise ToolError("`retriage screen` could not read every scan. Give a folder that holds only B-scans.")


def _sample(images: Path, count: int) -> list[Path]:
    files = [path for path in find([images]) if path.suffix != ".csv"]
    if not files:
        raise ToolError(f"There are no scans in {images}.")
    return [files[index] for index in np.random.default_rng(0).permutation(len(files))[:count]]


def _drawn(folder: Path, count: int) -> list[Path]:
    files = [folder / f"{seed}.jpg" for seed in range(count)]
    for seed, path in enumerate(files):
        cv2.imwrite(str(path), phantoms.draw(("normal", "amd", "oedema", "hole")[seed % 4], seed))
    return files
