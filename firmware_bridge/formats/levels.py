"""Whatever depth and colour a file stores, as 8-bit grey or RGB."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import UnreadableError

Frame = NDArray[Any]

_SENSOR_DEPTHS = (8, 10, 12, 14, 16, 24, 32)


def eight_bits(frames: Iterable[Frame], bits: int | None = None, inverted: bool = False) -> list[Frame]:
    """`bits` is the depth that the header states. One frame at a time is held at full depth.

    A volume's frames share one scale, so that a dark slice stays dark.
    """
    reduced: list[tuple[Frame, int]] = []
    for frame in frames:
        frame = _unsigned(frame, bits)
        if inverted:
            frame = frame.dtype.type((1 << _depth(frame, bits)) - 1) - frame
        depth = _depth(frame, bits)
        if depth > 8:
            frame = frame >> (depth - 8)
        elif depth < 8:
            frame = frame * (255 / ((1 << depth) - 1))
        reduced.append((_grey_if_colourless(frame.astype(np.uint8, copy=False)), depth))
    deepest = max((depth for _, depth in reduced), default=8)
    return [frame if depth == deepest else frame >> min(deepest - depth, 8) for frame, depth in reduced]


def _depth(frame: Frame, stated: int | None) -> int:
    """Headers often give the container's depth, 16, for a sensor's 10, 12 or 14."""
    container = 8 * frame.dtype.itemsize
    if stated is not None and stated < container:
        return stated
    if container == 8:
        return 8
    peak = int(frame.max())
    if peak and container == 16 and any(not (peak % step or (frame % step).any()) for step in (256, 257)):
        return 16  # 8 bits stretched to the full range, however dark the picture.
    return next(depth for depth in _SENSOR_DEPTHS if peak < 1 << depth)


def _unsigned(frame: Frame, bits: int | None) -> Frame:
    if frame.dtype.kind == "u":
        return frame
    if frame.dtype.kind == "f":
        frame = np.nan_to_num(frame, posinf=0)
        return np.asarray(np.rint(frame.clip(0, 2**31) * (255 if frame.max() <= 1 else 1)), np.uint32)
    half = 1 << ((bits or 8 * frame.dtype.itemsize) - 1)
    # Either black is the most negative value, or it is zero and only noise lies below.
    shifted = frame.astype(np.int64) + half if frame.min() < -half // 2 else frame.clip(0)
    return shifted.astype(f"u{frame.dtype.itemsize}")


def _grey_if_colourless(frame: Frame) -> Frame:
    if frame.ndim == 3 and all(
        np.array_equal(part[..., 0], part[..., channel]) for part in (frame[::16, ::16], frame) for channel in (1, 2)
    ):
        frame = frame[..., 0]
    return np.ascontiguousarray(frame)


def is_colour(frame: Frame) -> bool:
    """Whether the middle of the picture is coloured. A B-scan with coloured lines or labels is not."""
    if frame.ndim == 2:
        return False
    rows, columns = frame.shape[:2]
    middle = frame[rows // 4 : rows - rows // 4 : 8, columns // 4 : columns - columns // 4 : 8]
    return bool(np.median(np.ptp(middle, axis=2)) > 8)


def group(frames: list[Frame]) -> list[list[Frame]]:
    """Grey frames of one size are the slices of a volume. Each colour photo stands alone."""
    if len(frames) == 1:
        return [frames]
    groups: dict[object, list[Frame]] = {}
    for index, frame in enumerate(frames):
        groups.setdefault(index if is_colour(frame) else frame.shape[:2], []).append(frame)
    return list(groups.values())


def check_jpeg_filled(frame: Frame) -> None:
    """Where a JPEG's data stops early but its end marker follows, libjpeg paints the rest mid-grey and says nothing."""
    if (frame[-1, -16:] == 128).all() and not (frame[0, :16] == 128).all():
        raise UnreadableError("The JPEG data stops before the end of the picture. Export it again.")
