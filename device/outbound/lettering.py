"""Finds text burned into pixels, without reading it. `tools/training/lettering.py` trains the network."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from models.arrays import Floats, Pixels

CELL = 8
REDUCTIONS = {1: 2, 2.5: 4, 6: 4}
"""The network knows letters of 9 to 45 pixels, so larger ones are sought in smaller copies.

With each goes how many cells must be sure: small print covers few.
"""
SMALLEST = 128
"""In a copy smaller than this, the disc or a cyst looks like a letter."""
SURE, POSSIBLE = 0.85, 0.2  # chosen on `val`


def find(image: Pixels) -> Pixels:
    """A mask that is 255 over each line of text, with a margin."""
    rgb = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image
    height, width = rgb.shape[:2]
    mask, small_print = np.zeros((height, width), np.uint8), np.zeros((height, width), np.uint8)
    for reduction, cells in REDUCTIONS.items():
        size = round(width / reduction), round(height / reduction)
        if reduction > 1 and min(size) < SMALLEST:
            break
        scores = _scores(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
        # A smaller copy sees small print again, and so vaguely that its box would take in the retina around it.
        explained = cv2.resize(small_print, scores.shape[::-1], interpolation=cv2.INTER_AREA) > 0
        for box in _lines(np.where(explained, 0, scores), cells):
            left, top, right, bottom = (round(edge * CELL * reduction) for edge in box)
            cv2.rectangle(mask, (left, top), (right, bottom), 255, cv2.FILLED)
            if box[3] - box[1] < 5 and box[2] - box[0] > 8:
                cv2.rectangle(small_print, (left, top), (right, bottom), 255, cv2.FILLED)
    return mask


def _lines(scores: Floats, cells: int) -> list[tuple[float, float, float, float]]:
    count, labels, stats, _ = cv2.connectedComponentsWithStats((scores > POSSIBLE).astype(np.uint8))
    sure = np.bincount(labels[scores > SURE], minlength=count)
    boxes = []
    for left, top, width, height, _ in stats[np.flatnonzero(sure >= cells)]:
        # A line's faint ends lie along it.
        across, down = (2, 0.3) if width >= height else (0.3, 2)
        boxes.append((left - across, top - down, left + width + across, top + height + down))
    return boxes


def _scores(rgb: Pixels) -> Floats:
    batch = rgb.transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
    return np.asarray(_session().run(None, {"image": batch})[0][0, 0])


@cache
def _session() -> Any:
    import onnxruntime  # after `models`, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # grading comes first
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(
        Path(__file__).with_suffix(".onnx"), options, providers=["CPUExecutionProvider"]
    )
