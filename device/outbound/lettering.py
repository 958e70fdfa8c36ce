"""Finds text burned into pixels, without reading it. `tools/training/lettering.py` trains the network."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from models.arrays import Floats, Pixels

_Box = tuple[int, int, int, int]

CELL = 8
STRIP = 384
REACH = 40
"""How far a cell sees to each side, in pixels."""
REDUCTIONS = {1: 2, 2.5: 4, 6: 4}
"""The network knows letters of 9 to 45 pixels, so larger ones are sought in smaller copies.

With each goes how many cells must be sure: small print covers few.
"""
SMALLEST = 128
"""In a copy smaller than this, the disc or a cyst looks like a letter."""
SURE, POSSIBLE = 0.85, 0.2  # chosen on `val`
ENLARGED, SURE_IN_SHADOW, DARK = 1.5, 0.98, 60  # likewise
_SHADOWS_LIFTED = (255 * np.sqrt(np.arange(256) / 255)).astype(np.uint8)


def find(image: Pixels, scan: bool = False) -> Pixels:
    """A mask that is 255 over each line of text, with a margin.

    A B-scan's speckle hides faint ink, so it gets two more looks, and the dark parts of a line's rows are masked too.
    """
    rgb = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image
    mask = np.zeros(rgb.shape[:2], np.uint8)
    for left, top, right, bottom in [*_at_each_size(rgb), *(_in_speckle(rgb) if scan else ())]:
        mask[top:bottom, left:right] = 255
        if scan and right - left > 2 * (bottom - top):
            mask[top:bottom][cv2.blur(rgb[top:bottom, :, 1], (2 * CELL, 2 * CELL)) < DARK] = 255
    return mask


def _at_each_size(rgb: Pixels) -> Iterator[_Box]:
    height, width = rgb.shape[:2]
    small_print = np.zeros((height, width), np.uint8)
    for reduction, cells in REDUCTIONS.items():
        size = round(width / reduction), round(height / reduction)
        if reduction > 1 and min(size) < SMALLEST:
            break
        scores = _scores(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
        # A smaller copy sees small print again, and so vaguely that its box would take in the retina around it.
        explained = cv2.resize(small_print, scores.shape[::-1], interpolation=cv2.INTER_AREA) > 0
        for box in _lines(np.where(explained, 0, scores), cells):
            yield (found := _in_pixels(box, reduction))
            if box[3] - box[1] < 5 and box[2] - box[0] > 8:
                cv2.rectangle(small_print, found[:2], found[2:], 255, cv2.FILLED)


def _in_speckle(rgb: Pixels) -> Iterator[_Box]:
    """Small grey print, then black print on the vitreous. With the shadows lifted, bright layers look like letters."""
    enlarged = cv2.resize(rgb, None, fx=ENLARGED, fy=ENLARGED, interpolation=cv2.INTER_CUBIC)
    yield from (_in_pixels(box, 1 / ENLARGED) for box in _lines(_scores(enlarged), REDUCTIONS[1]))
    for box in _lines(_scores(_SHADOWS_LIFTED[rgb]), REDUCTIONS[1], SURE_IN_SHADOW):
        left, top, right, bottom = found = _in_pixels(box, 1)
        if np.median(rgb[top:bottom, left:right]) < DARK:
            yield found


def _in_pixels(box: tuple[float, float, float, float], reduction: float) -> _Box:
    left, top, right, bottom = (max(round(edge * CELL * reduction), 0) for edge in box)
    return left, top, right + 1, bottom + 1


def _lines(scores: Floats, cells: int, level: float = SURE) -> list[tuple[float, float, float, float]]:
    count, labels, stats, _ = cv2.connectedComponentsWithStats((scores > POSSIBLE).astype(np.uint8))
    sure = np.bincount(labels[scores > level], minlength=count)
    boxes = []
    for left, top, width, height, _ in stats[np.flatnonzero(sure >= cells)]:
        # A line's faint ends lie along it.
        across, down = (2, 0.3) if width >= height else (0.3, 2)
        boxes.append((left - across, top - down, left + width + across, top + height + down))
    return boxes


def _scores(rgb: Pixels) -> Floats:
    """In strips, since the network's maps of a whole ultra-wide photo would take hundreds of megabytes."""
    # It was trained on whole cells, and takes the edge of part of one for a stroke.
    rgb = cv2.copyMakeBorder(rgb, 0, -len(rgb) % CELL, 0, -rgb.shape[1] % CELL, cv2.BORDER_REPLICATE)
    strips = []
    for top in range(0, len(rgb), STRIP):
        start = max(top - REACH, 0)
        batch = rgb[start : top + STRIP + REACH].transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
        strips.append(_session().run(None, {"image": batch})[0][0, 0, (top - start) // CELL :][: STRIP // CELL])
    return np.concatenate(strips)


@cache
def _session() -> Any:
    import onnxruntime  # after `models`, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # grading comes first
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(
        Path(__file__).with_suffix(".onnx"), options, providers=["CPUExecutionProvider"]
    )
