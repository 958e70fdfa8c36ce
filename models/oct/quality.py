"""Whether a B-scan is good enough to grade. Measured after resizing, so the file's own size does not matter."""

from dataclasses import dataclass

import cv2
import numpy as np

from models.oct.preprocess import STRIP, WIDTH, BScan
from models.reading import Flag

MIN_WIDTH = 200
MARGINAL = 0.25
DOUBTS = {
    "blank": "the scan is dim",
    "partial": "part of the retina is missing",
    "cut_off": "the retina touches the top of the scan",
    "weak_signal": "the scan is noisy",
    "blurred": "the scan is blurred",
}


@dataclass(frozen=True)
class Quality:
    score: float
    """Below 0 ungradable, below `MARGINAL` flagged, 1 as good as most training scans."""
    weakness: str

    @property
    def retake(self) -> str | None:
        return self.weakness if self.score < 0 else None

    @property
    def flags(self) -> tuple[Flag, ...]:
        return (
            (Flag("low_quality", f"Graded, but {DOUBTS[self.weakness]}. Retake it if you can."),)
            if self.score < MARGINAL
            else ()
        )


def measure(scan: BScan) -> dict[str, float]:
    """One figure for each thing that can be wrong, named as in `reading.ADVICE`."""
    band = scan.band
    strips = cv2.resize(band, (WIDTH // STRIP, len(band)), interpolation=cv2.INTER_AREA).astype(np.float32)
    grain = np.abs(strips[:, 1:-1] - (strips[:, 2:] + strips[:, :-2]) / 2)
    return {
        "blank": scan.signal,
        "partial": scan.coverage,
        "cut_off": scan.cut_off,
        "weak_signal": float(np.quantile(grain, 0.5)),
        "blurred": float(np.median(np.abs(strips[2:] - strips[:-2]).max(axis=0))),
    }


# For each measure, where a scan becomes ungradable and where it is as good as most `train` scans.
LIMITS = {
    "blank": (30, 110),
    "partial": (0.55, 0.95),
    "cut_off": (0.45, 0.0),
    "weak_signal": (16, 6),
    "blurred": (28, 70),
}


def assess(scan: BScan) -> Quality:
    box = scan.placement.box
    if box.right - box.left < MIN_WIDTH:
        return Quality(-1, "too_small")
    scores = {
        name: (value - LIMITS[name][0]) / (LIMITS[name][1] - LIMITS[name][0]) for name, value in measure(scan).items()
    }
    # The first failure is the likeliest cause of the later ones: a blank frame is also partial and blurred.
    weakness = next((name for name, score in scores.items() if score < 0), min(scores, key=scores.__getitem__))
    return Quality(min(scores[weakness], 1.0), weakness)
