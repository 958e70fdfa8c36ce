"""Find the B-scan inside an export: drop the frame, the localiser and the wedges, and make it white on black."""

from dataclasses import dataclass

import cv2
import numpy as np

from models.arrays import Pixels

THUMBNAIL_WIDTH = 512
FRAME_TOLERANCE = 4  # grey levels by which JPEG ringing moves a flat frame


@dataclass(frozen=True)
class Box:
    """A rectangle in pixels, right and bottom excluded."""

    left: int
    top: int
    right: int
    bottom: int

    def cut(self, image: Pixels) -> Pixels:
        return image[self.top : self.bottom, self.left : self.right]

    def within(self, outer: "Box") -> "Box":
        """This box, given relative to `outer`, in the coordinates that `outer` is in."""
        return Box(outer.left + self.left, outer.top + self.top, outer.left + self.right, outer.top + self.bottom)

    def scaled(self, x: float, y: float) -> "Box":
        return Box(round(self.left * x), round(self.top * y), round(self.right * x), round(self.bottom * y))


def resize(image: Pixels, width: int, height: int) -> Pixels:
    """Resize without aliasing the speckle. Area averaging is slow and needless for a small step."""
    shrinks = image.shape[1] > 1.3 * width or image.shape[0] > 1.3 * height
    return cv2.resize(image, (width, max(height, 1)), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def locate(grey: Pixels) -> tuple[Box, bool]:
    """Where the B-scan lies in `grey`, and whether it is black on white."""
    height, width = grey.shape
    small = grey
    if width > THUMBNAIL_WIDTH:
        small = resize(grey, THUMBNAIL_WIDTH, round(height * THUMBNAIL_WIDTH / width))
    box = _inside_frame(small)
    panel = _beside_localiser(box.cut(small))
    if panel is not None:
        box = panel.within(box)
        box = _inside_frame(box.cut(small)).within(box)
    return box.scaled(width / small.shape[1], height / small.shape[0]), _is_black_on_white(box.cut(small))


def wedges(scan: Pixels) -> Pixels:
    """Mask of the white fill that eye-tracking leaves along the edges of a registered scan."""
    white = cv2.compare(scan, np.array([240.0]), cv2.CMP_GE)
    mask = np.zeros_like(white)
    edge = _edge(white)
    if np.count_nonzero(edge) < 0.03 * edge.size:
        return mask
    count, labels = cv2.connectedComponents(white, connectivity=4)
    contact = np.bincount(_edge(labels), minlength=count)
    # A saturated nerve fibre layer can touch the side too, but only for a few rows.
    for label in np.flatnonzero(contact[1:] > 0.02 * edge.size) + 1:
        mask[labels == label] = 255
    return cv2.dilate(mask, np.ones((5, 5), np.uint8))


def _coarse(grey: Pixels) -> Pixels:
    height, width = grey.shape
    if min(height, width) < 4:
        return grey.astype(np.float32)
    whole_blocks = grey[: height // 4 * 4, : width // 4 * 4]
    return cv2.resize(whole_blocks, (width // 4, height // 4), interpolation=cv2.INTER_AREA).astype(np.float32)


def _edge(image: Pixels) -> Pixels:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _inside_frame(grey: Pixels) -> Box:
    """Trim margins of one flat colour, with any text on them."""
    whole = Box(0, 0, grey.shape[1], grey.shape[0])
    edge = _edge(grey)
    counts = np.bincount(edge)
    colour = int(counts.argmax())
    if counts[colour] < 0.2 * edge.size:
        return whole
    content = cv2.compare(cv2.absdiff(grey, np.full_like(grey, colour)), np.array([float(FRAME_TOLERANCE)]), cv2.CMP_GT)
    # Letters are mostly gaps, so they vanish where a majority of the neighbourhood must be content.
    solid = cv2.compare(cv2.blur(content, (11, 11)), np.array([190.0]), cv2.CMP_GT)
    outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return whole
    areas = [cv2.contourArea(outline) for outline in outlines]
    large = [outline for outline, area in zip(outlines, areas, strict=True) if area >= 0.15 * max(areas)]
    x, y, width, height = cv2.boundingRect(np.concatenate(large))
    grown = 1  # less than the vote wore off: a sliver of frame would pass for a layer, or fence a wedge in
    box = Box(
        max(x - grown, 0), max(y - grown, 0), min(x + width + grown, whole.right), min(y + height + grown, whole.bottom)
    )
    return _with_empty_vitreous(box, content)


def _with_empty_vitreous(box: Box, content: Pixels) -> Box:
    """Give back rows that were trimmed only because a clean scan's vitreous is as flat as a frame."""
    filled = np.count_nonzero(content[box.top + 1 : box.top + 4, box.left : box.right]) / (3 * (box.right - box.left))
    if filled > 0.6:
        return box
    return Box(box.left, max(box.top - 16, 0), box.right, box.bottom)


def _beside_localiser(grey: Pixels) -> Box | None:
    """The B-scan's panel, when a roughly square en face picture stands to its left or right."""
    height, width = grey.shape
    if width < 1.6 * height or height < 32:
        return None
    if split := _seam(grey):
        return Box(split, 0, width, height)
    if split := _seam(cv2.flip(grey, 1)):
        return Box(0, 0, width - split, height)
    return None


def _seam(grey: Pixels) -> int | None:
    """The column where a localiser on the left ends. A wrong split would cut a lesion away, so doubt means none."""
    height, width = grey.shape
    near, far = int(0.7 * height), min(int(1.35 * height), int(0.68 * width))
    profiles = cv2.resize(grey[:, near:far], (far - near, 24), interpolation=cv2.INTER_AREA)
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):  # a caliper line is not a seam
        profiles = cv2.morphologyEx(profiles, operation, np.ones((1, 5), np.uint8))
    steps = np.sort(cv2.absdiff(profiles[:, 3:], profiles[:, :-3]), axis=0)
    # Within a B-scan the vitreous runs on unbroken, even past the edge of a shadow. At a seam nearly every row steps.
    most_rows, some_rows = steps[5].astype(float), steps[19].astype(float)
    column = int(most_rows.argmax())
    needed = 0.8
    if most_rows[column] < 10 + 4 * np.median(most_rows):
        # A localiser that is dark at its edge leaves a weaker seam, so it must be square and plainly unlayered.
        square = slice(int(0.96 * height) - near - 2, int(1.06 * height) - near)
        column, needed = square.start + int(some_rows[square].argmax()), 2.0
        if some_rows[column] < 10 + 3 * np.median(some_rows):
            return None
    split = near + column + 3
    return split if _layering(grey[:, split:]) > needed * _layering(grey[:, : split - 4]) else None


def _layering(grey: Pixels) -> float:
    """The contrast of the strongest thin horizontal band in a typical strip. Every strip of a B-scan has one."""
    strips = cv2.resize(grey, (max(grey.shape[1] // 8, 1), len(grey)), interpolation=cv2.INTER_AREA)
    detail = cv2.absdiff(cv2.blur(strips, (1, 3)), cv2.blur(strips, (1, 21)))
    return float(np.median(detail[len(grey) // 10 : -len(grey) // 10].max(axis=0)))


def _is_black_on_white(grey: Pixels) -> bool:
    """Layers differ from their background in the direction of the signal, whichever way it is drawn."""
    coarse = _coarse(grey)
    # Wedges are at an extreme and would outweigh the retina; treat both extremes alike to stay symmetric.
    extreme = cv2.dilate(((coarse > 250) | (coarse < 5)).astype(np.uint8), np.ones((3, 3), np.uint8))
    usable = extreme == 0
    if usable.sum() < 0.05 * usable.size:
        return bool(np.median(coarse) > 127)
    detail = np.abs(cv2.Sobel(coarse, cv2.CV_32F, 0, 1))[usable]
    values = coarse[usable]
    layers = float(np.average(values, weights=detail**2 + 1e-3))
    # An extreme that fills the picture is either a wedge or a clipped background, and only a background is grainy.
    grainy = cv2.Laplacian(coarse, cv2.CV_32F) != 0
    return layers < float(np.median(coarse[grainy | usable]))
