"""The detector's input: a view with contrast-limited adaptive histogram equalisation."""

import cv2

from models.arrays import Pixels
from models.iedss.view import FLAT, Photo, Window

CELL = 96
CLIP = 1.5


def view(photo: Photo, window: Window, grain: float = 0) -> Pixels:
    """`grain` is the width of a camera's noise in the view's pixels, which would pass for microaneurysms."""
    seen = photo.seen(window)
    equaliser = cv2.createCLAHE(CLIP, (max(1, window.size[0] // CELL), max(1, window.size[1] // CELL)))
    flat = photo.view(window, blur=28, gain=3.5)
    planes = cv2.split(cv2.GaussianBlur(flat, (5, 5), grain) if grain else flat)
    return cv2.merge([cv2.bitwise_and(equaliser.apply(plane) ^ FLAT, seen) ^ FLAT for plane in planes])
