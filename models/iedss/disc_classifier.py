"""The second ResNeXt-50, on the disc and the nerve fibres around it: normal, ODE, OA or SG."""

from models.arrays import Pixels
from models.iedss.unet import Disc
from models.iedss.view import Photo, Window

GRAPH = "iedss/disc_classifier.onnx"
CLASSES = ("ODE", "OA", "SG")
SIDE = 160
SPAN = 2.3
"""In disc diameters."""


def view(photo: Photo, disc: Disc) -> Pixels:
    """A low gain keeps the cup and the rim apart; both are far brighter than the retina."""
    return photo.view(Window.around(disc.centre, SPAN * disc.diameter, SIDE), blur=SIDE / 3, gain=2.5)
