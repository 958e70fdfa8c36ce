"""The detector's input: a view with contrast-limited adaptive histogram equalisation."""

import cv2
import numpy as np

from models.arrays import Pixels
from models.iedss.view import FLAT, Photo, Window

CELL = 96
CLIP = 1.5


def view(photo: Photo, window: Window) -> Pixels:
    seen = photo.seen(window)
    equaliser = cv2.createCLAHE(CLIP, (max(1, window.size[0] // CELL), max(1, window.size[1] // CELL)))
    planes = cv2.split(photo.view(window, blur=28, gain=3.5))
    return cv2.merge([cv2.copyTo(equaliser.apply(plane), seen, np.full_like(plane, FLAT)) for plane in planes])
