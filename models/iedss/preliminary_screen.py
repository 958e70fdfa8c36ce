"""The first ResNeXt-50: diseases that hide the retina (VH, RMO, RD), and beyond the paper every other class too."""

from models.arrays import Pixels
from models.iedss.view import Photo

GRAPH = "iedss/preliminary_screen.onnx"
OBSCURING = ("VH", "RMO", "RD")
SIDE = 448


def view(photo: Photo) -> Pixels:
    return photo.view(photo.whole(SIDE), blur=SIDE / 14, gain=4.0)
