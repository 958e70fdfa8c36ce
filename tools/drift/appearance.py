"""What a camera's pictures look like. The networks learn to ignore this, so it shows a change before they do."""

from dataclasses import dataclass

import cv2
import numpy as np

from models.arrays import Pixels

WIDTH = 512


@dataclass(frozen=True)
class Appearance:
    width: int
    height: int
    brightness: float
    """Mean grey level."""
    sharpness: float
    """Fine detail and grain, as a share of the picture's contrast."""

    @classmethod
    def of(cls, frame: Pixels) -> "Appearance":
        height, width = frame.shape[:2]
        grey = frame if frame.ndim == 2 else cv2.extractChannel(frame, 1)  # green shows the vessels best
        small = cv2.resize(grey, (WIDTH, min(max(3, height * WIDTH // width), 4 * WIDTH)), interpolation=cv2.INTER_AREA)
        detail = np.abs(cv2.Laplacian(small, cv2.CV_32F)).mean()
        return cls(width, height, float(small.mean()), float(detail / max(small.std(), 1)))
