"""The one place where overlays are drawn: LayerCAM on a scan; landmarks, regions and lesions on a photo."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from device.errors import DeviceError
from models.arrays import Floats, Pixels
from models.iedss import regions
from models.reading import Anatomy, Lesion, Reading

if TYPE_CHECKING:
    from device.store.images import Images
    from device.visit import Stored

Colour = tuple[int, int, int]

WHITE: Colour = (255, 255, 255)
LESION_COLOURS: dict[str, Colour] = {
    "MA": (0, 255, 255),
    "IRH": (80, 160, 255),
    "HE": (90, 255, 90),
    "CWS": (255, 130, 255),
}
"""None is red or yellow, as the retina and its lesions are. Other lesions are white."""

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_HEAT_OPACITY = 0.55


def picture(images: "Images", capture: "Stored", index: int | None = None, overlaid: bool = True) -> Pixels:
    """A stored frame as RGB: the deciding one, unless `index` names another."""
    reading = capture.result.reading
    frame = images.frame(capture.id, reading.frame if index is None else index)
    return overlay(frame, replace(reading, heat=images.heat(capture.id)), index) if overlaid else _rgb(frame)


def overlay(frame: Pixels, reading: Reading, index: int | None = None) -> Pixels:
    """RGB, at the frame's size. A reading describes its deciding frame, so any other is left bare."""
    canvas = _rgb(frame)
    if index not in (None, reading.frame):
        return canvas
    if reading.heat is not None:
        canvas = _with_heat(canvas, reading.heat)
    # Lines are in proportion to the photo, so that they survive being shrunk to a terminal or a letter.
    width = max(1, round(max(canvas.shape[:2]) / 600))
    if reading.anatomy:
        canvas = _with_regions(canvas, reading.anatomy, width)
    if reading.lesions:
        _draw_lesions(canvas, reading.lesions, width)
    return canvas


def save(pixels: Pixels, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes())
    except OSError as error:
        raise DeviceError(f"Cannot write {path}: {error.strerror}.") from error


def _rgb(frame: Pixels) -> Pixels:
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) if frame.ndim == 2 else frame.copy()


def _with_heat(canvas: Pixels, heat: Floats) -> Pixels:
    """Cold areas stay clear, so that the layers can still be read."""
    size = canvas.shape[1], canvas.shape[0]
    level = np.clip(cv2.resize(np.nan_to_num(heat).astype(np.float32), size, interpolation=cv2.INTER_CUBIC), 0, 1)
    colours = cv2.cvtColor(cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    opacity = _HEAT_OPACITY * level**2
    return cv2.blendLinear(colours, canvas, opacity, 1 - opacity)


def _with_regions(canvas: Pixels, anatomy: Anatomy, width: int) -> Pixels:
    width = max(1, min(width, round(anatomy.disc_diameter / 30)))  # the regions are small on an ultra-wide photo
    *borders, disc = (np.rint(line).astype(np.int32) for line in regions.outlines(anatomy))
    grid = canvas.copy()
    cv2.polylines(grid, borders, False, WHITE, width, cv2.LINE_AA)
    for name, point in regions.label_points(anatomy).items():
        _label(grid, name, point, WHITE, width)
    # Regions that the photo does not show are not drawn.
    seen = cv2.cvtColor(canvas, cv2.COLOR_RGB2GRAY) > 12
    cv2.copyTo(cv2.addWeighted(grid, 0.55, canvas, 0.45, 0), seen.view(np.uint8), canvas)
    cv2.polylines(canvas, [disc], True, WHITE, 2 * width, cv2.LINE_AA)
    fovea = round(anatomy.fovea[0]), round(anatomy.fovea[1])
    cv2.drawMarker(canvas, fovea, WHITE, cv2.MARKER_TILTED_CROSS, round(anatomy.disc_diameter / 5), width, cv2.LINE_AA)
    return canvas


def _draw_lesions(canvas: Pixels, lesions: tuple[Lesion, ...], width: int) -> None:
    margin = 2 * width  # so that a box does not hide a microaneurysm
    for lesion in lesions:
        left, top, right, bottom = (round(edge) for edge in lesion.box)
        colour = LESION_COLOURS.get(lesion.type, WHITE)
        cv2.rectangle(canvas, (left - margin, top - margin), (right + margin, bottom + margin), colour, width)
    for row, kind in enumerate(sorted({lesion.type for lesion in lesions})):
        _label(canvas, kind, (24 * width, (14 + 18 * row) * width), LESION_COLOURS.get(kind, WHITE), width)


def _label(canvas: Pixels, text: str, centre: tuple[float, float], colour: Colour, width: int) -> None:
    (across, up), _ = cv2.getTextSize(text, _FONT, 0.45 * width, width)
    corner = round(centre[0] - across / 2), round(centre[1] + up / 2)
    cv2.putText(canvas, text, corner, _FONT, 0.45 * width, colour, width, cv2.LINE_AA)
