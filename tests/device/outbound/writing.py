"""Names drawn over pictures, in faces that the text finder was not trained on."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

WHITE, YELLOW, BLACK = (255, 255, 255), (255, 255, 0), (0, 0, 0)


def write(image, text, at, size=16, ink=WHITE, face="pillow"):
    """The picture with `text` on it, and the mask of the pixels that show it."""
    cover = np.zeros(image.shape[:2], np.uint8)
    if face == "opencv":
        cv2.putText(cover, text, (at[0], at[1] + size), cv2.FONT_HERSHEY_SIMPLEX, size / 30, 255, 1 + (size > 20))
    else:
        canvas = Image.fromarray(cover)
        ImageDraw.Draw(canvas).text(at, text, 255, ImageFont.load_default(size))
        cover = np.asarray(canvas)
    layers = np.atleast_3d(image).astype(np.float32)
    change = (np.array(ink[: layers.shape[2]]) - layers) * cover[..., None] / 255
    return (layers + change).astype(np.uint8).reshape(image.shape), np.abs(change).max(axis=2) > 30
