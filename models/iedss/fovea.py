"""The paper's way to the fovea (figure 3a): where the darkest contours of the green and red channels meet."""

import cv2
import numpy as np

from models.iedss.view import Photo, Window
from models.reading import Point

DISTANCE = 2.5
"""From the disc, in disc diameters."""
SEARCH = 2.2
SIDE = 64
DARKEST_PERCENTS = (3, 6, 12, 25, 50)


def expected(photo: Photo, disc: Point, diameter: float) -> Point:
    """On the side of the disc that has more of the photo, and a little below it."""
    return disc[0] + (1 if disc[0] < photo.centre[0] else -1) * DISTANCE * diameter, disc[1] + 0.25 * diameter


def darkest(photo: Photo, near: Point, diameter: float) -> Point:
    window = Window.around(near, SEARCH * diameter, SIDE)
    seen = photo.seen(window) > 0
    if seen.mean() < 0.25:
        return near
    view = cv2.GaussianBlur(photo.view(window, blur=SIDE / 2, gain=2.0), (0, 0), 1.5)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))  # wider than a vessel
    for percent in DARKEST_PERCENTS:
        dark = ((view <= np.percentile(view[seen], percent, axis=0)) & seen[..., None]).astype(np.uint8)
        rows, columns = np.nonzero(cv2.morphologyEx(dark, cv2.MORPH_OPEN, kernel).all(axis=2))
        if len(rows):
            return window.to_photo(columns.mean() + 0.5, rows.mean() + 0.5)
    return near
