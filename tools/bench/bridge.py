"""The camera bridge: time to grading, the cost of watching, refusals, and a large volume's memory."""

import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from firmware_bridge import uptime
from firmware_bridge.decoder import Decoder
from firmware_bridge.errors import UnreadableError
from firmware_bridge.phantoms.oct import draw
from firmware_bridge.routes.dicom import DicomSource
from firmware_bridge.routes.folder import FolderSource
from firmware_bridge.settings import DicomSettings, FolderSettings
from firmware_bridge.simulator.dicom import DicomCamera
from firmware_bridge.simulator.folder import FolderCamera
from firmware_bridge.simulator.shot import Camera, Shot
from firmware_bridge.source import Source
from firmware_bridge.spool import Spool
from tools.bench.measure import Measure
from tools.errors import ToolError

_FILES_A_PATIENT = 10


def run(quick: bool) -> list[Measure]:
    files, frames = (10_000, 64) if quick else (100_000, 512)
    with tempfile.TemporaryDirectory() as name, Decoder() as decoder:
        folder = Path(name)
        return [
            *_decoding(folder, decoder),
            *_folder(folder / "flat", decoder, files, files),
            *_folder(folder / "nested", decoder, files, _FILES_A_PATIENT),
            *_dicom(folder, decoder),
            _volume(folder, frames),
        ]


def _shots() -> dict[str, Shot]:
    scan = cv2.resize(draw("normal"), (512, 496))
    return {"B-scan": Shot([scan]), "128-slice volume": Shot([scan] * 128)}


def _decoding(folder: Path, decoder: Decoder) -> Iterator[Measure]:
    scan, bomb = folder / "scan.jpg", folder / "bomb.bmp"
    Image.fromarray(_shots()["B-scan"].frames[0]).save(scan, quality=90)
    Image.new("L", (8, 8)).save(bomb)
    bomb.write_bytes(bomb.read_bytes().replace(struct.pack("<2I", 8, 8), struct.pack("<2I", 50_000, 50_000)))
    times = []
    for _ in range(50):
        started = time.perf_counter()
        decoder.read(scan)
        times.append(time.perf_counter() - started)
    yield Measure("isolated decoding of a JPEG B-scan", 1000 * statistics.median(times), "ms", detail="median of 50")
    started = time.perf_counter()
    try:
        decoder.read(bomb)
    except UnreadableError:
        yield Measure("refusing a 2,500-megapixel frame", time.perf_counter() - started, "s", at_most=1)
    else:
        raise ToolError("A frame over the limit was decoded.")


def _folder(folder: Path, decoder: Decoder, files: int, per_folder: int) -> Iterator[Measure]:
    exports = folder / "exports"
    for number in range(files):
        if number % per_folder == 0:
            (place := exports / str(number // per_folder)).mkdir(parents=True)
        (place / f"{number}.jpg").touch()
    history = f"{files:,} old files in {files // per_folder:,} folder(s)"
    os.sync()
    with closing(Spool(folder / "spool")) as spool, FolderSource(FolderSettings(path=exports), spool) as source:
        yield Measure(f"first look at {history}", _wait_until_ready(source), "s")
        time.sleep(4)  # Each folder is listed a second time, for the sake of coarse clocks.
        clock, processor = time.perf_counter(), time.process_time()
        time.sleep(10)
        share = 100 * (time.process_time() - processor) / (time.perf_counter() - clock)
        yield Measure(f"idle watch of {history}", share, "% of a core", at_most=2, detail="over 10 s")
        yield from _latency("finished file", FolderCamera(exports / "0"), spool, decoder, history)


def _dicom(folder: Path, decoder: Decoder) -> Iterator[Measure]:
    with closing(Spool(folder / "spool")) as spool, DicomSource(DicomSettings(port=0), spool) as source:
        _wait_until_ready(source)
        yield from _latency("C-STORE", DicomCamera("127.0.0.1", source.port), spool, decoder, "the transfer included")


def _latency(event: str, camera: Camera, spool: Spool, decoder: Decoder, detail: str) -> Iterator[Measure]:
    """Until the pixels are decoded. A C-STORE is timed from its first byte, and a file from its last."""
    for name, shot in _shots().items():
        times = []
        for _ in range(7):
            camera.send(shot)
            sent = uptime.now()
            if (arrival := spool.take(60)) is None:
                raise ToolError(f"A {name} never arrived.")
            decoder.read(arrival.path)
            times.append(uptime.now() - (arrival.origin.began if isinstance(camera, DicomCamera) else sent))
            spool.finish(arrival)
        note = f"median of 7, slowest {max(times):.2f} s; {detail}"
        yield Measure(f"{event} to grading, {name}", statistics.median(times), "s", at_most=0.5, detail=note)


def _wait_until_ready(source: Source) -> float:
    started = time.perf_counter()
    while source.state.condition != "ready":
        if source.state.condition == "down":
            raise ToolError(source.state.detail)
        time.sleep(0.02)
    return time.perf_counter() - started


def _volume(folder: Path, frames: int) -> Measure:
    """The largest that a Spectralis writes, at 16 bits, through `screen` and its decoder together."""
    scan = cv2.resize(draw("normal"), (1536, 496)).astype(np.uint16) * 257
    dataset = Shot([scan]).dataset()
    dataset.NumberOfFrames = frames
    del dataset.PixelData
    dataset.save_as(path := folder / "volume.dcm", enforce_file_format=True)
    with path.open("ab") as file:
        file.write(struct.pack("<2H2s2xI", 0x7FE0, 0x0010, b"OW", frames * scan.nbytes))
        file.writelines([scan.tobytes()] * frames)
    command = [sys.executable, "-c", "from ui.cli import main; main()", "screen", "--json", str(path)]
    peak, started = 0, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"RETRIAGE_HOME": str(folder)}) as process:
        while process.poll() is None:
            peak = max(peak, _resident(process.pid))
            time.sleep(0.02)
        if b'"graded"' not in process.communicate()[0]:
            raise ToolError("The volume was not graded.")
    detail = f"all processes, sampled every 20 ms; graded in {time.perf_counter() - started:.0f} s"
    return Measure(f"peak memory for {frames} frames of 1536x496", peak / 1e9, "GB", at_most=1.5, detail=detail)


def _resident(pid: int) -> int:
    """Bytes held by a process and its children."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = [int(n) for task in Path(f"/proc/{pid}/task").glob("*/children") for n in task.read_text().split()]
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident, children))
