"""The most that is read. Each limit lies above what any camera produces, and is checked before a pixel is decoded."""

from firmware_bridge.errors import UnreadableError

MAX_BYTES = 2 * 1024**3
MAX_FRAME_PIXELS = 100_000_000
MAX_FRAMES = 1024
MAX_SAMPLES = 1024**3
"""Rows x columns x channels over every frame of a file. Compression can hide far more than this in `MAX_BYTES`."""


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableError(f"The file is larger than {MAX_BYTES // 1024**3} GB. Export one scan to a file.")


def check_pixels(frames: int, rows: int, columns: int, channels: int = 1) -> None:
    if min(frames, rows, columns) < 1:
        raise UnreadableError("The file's header describes an empty picture. Export it again.")
    if rows * columns > MAX_FRAME_PIXELS:
        raise UnreadableError(
            f"A frame of {columns} x {rows} is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels. "
            "Export it at the camera's own size."
        )
    if frames > MAX_FRAMES:
        raise UnreadableError(f"The file has more than {MAX_FRAMES:,} frames. Export one scan to a file.")
    if frames * rows * columns * channels > MAX_SAMPLES:
        raise UnreadableError(
            f"{frames} frames of {columns} x {rows} are over the limit of {MAX_SAMPLES // 1024**3} GB of pixels. "
            "Export one scan to a file, or a less dense volume."
        )
