"""The OCT paper's pipeline, from frames to a reading."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from models import gate
from models.arrays import Pixels
from models.bundle import Bundle
from models.codes import NORMAL
from models.errors import BundleError
from models.oct import layercam, preprocess, quality, swin, volume
from models.oct.decision import Decider
from models.reading import Flag, Reading
from models.runtimes.runtime import Runtime

HEAT_WIDTH = 224
LOOKS_AWAY = Flag("unfamiliar", "The model's evidence lies outside the retina.")


@dataclass(frozen=True)
class _Slice:
    reading: Reading
    scan: preprocess.BScan
    features: swin.Features | None = None


class Reader:
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        if bundle.parts["oct"].preprocessing != preprocess.VERSION:
            raise BundleError("The OCT model was trained for another release. Install the bundle made for this one.")
        self._runtime, self._decider = runtime, Decider.of(bundle)

    def warm_up(self) -> None:
        for height in preprocess.BAND_HEIGHTS:
            self._runtime.graph(swin.graph_name(height))
            self._runtime.graph(layercam.graph_name(height))

    def read(
        self, frames: Sequence[Pixels], spacing: tuple[float, float] | None, progress: Callable[[int, int], None]
    ) -> Reading:
        if len(frames) == 1:
            only = self._read_slice(frames[0], spacing)
            return self._explain(only.reading, only, frames[0])

        def read_one(index: int) -> Reading:
            return self._read_slice(frames[index], spacing).reading

        # The threads share the graphs of single scans. A second set, tuned for throughput, would cost 400 MB.
        readings = []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for reading in pool.map(read_one, range(len(frames))):
                readings.append(reading)
                progress(len(readings), len(frames))
        reading = volume.combine(readings)
        # Running the worst slice again costs less than holding every slice's activations.
        worst = frames[reading.frame]
        return self._explain(reading, self._read_slice(worst, spacing), worst)

    def _read_slice(self, frame: Pixels, spacing: tuple[float, float] | None) -> _Slice:
        scan = preprocess.prepare(frame, spacing)
        verdict = quality.assess(scan)
        if verdict.retake in ("blank", "too_small"):
            return _Slice(Reading(None, verdict.retake), scan)
        if gate.is_colour(scan.placement.box.cut(frame)):
            return _Slice(Reading(None, "not_a_retina"), scan)
        features = swin.embed(self._runtime, scan.band)
        if self._decider.is_impostor(features.embedding):
            return _Slice(Reading(None, "not_a_retina"), scan)
        if verdict.retake:
            return _Slice(Reading("oct", verdict.retake), scan)
        reading = self._decider.decide(features.embedding)
        return _Slice(replace(reading, flags=reading.flags + verdict.flags, quality=verdict.score), scan, features)

    def _explain(self, reading: Reading, worst: _Slice, frame: Pixels) -> Reading:
        """Add where the retina is and, for a finding or a candidate, where its evidence lies."""
        if reading.retake or worst.features is None:
            return reading
        reading = replace(reading, retina=preprocess.retina_box(worst.scan))
        code = next((finding.code for finding in (*reading.findings, *reading.candidates)), NORMAL)
        if code == NORMAL:
            return reading
        head = self._decider.heads.diseases[:, :-1]
        towards = layercam.direction(head, self._decider.thresholds.trained.index(code))
        heat = layercam.heat_map(self._runtime, worst.scan, worst.features, towards)
        flags = reading.flags
        if layercam.points_outside(heat, worst.scan) and all(flag.name != "unfamiliar" for flag in flags):
            flags += (LOOKS_AWAY,)
        on_frame = preprocess.onto_frame(heat, worst.scan.placement, frame.shape[:2], HEAT_WIDTH / frame.shape[1])
        return replace(reading, flags=flags, heat=np.clip(on_frame, 0, 1))
