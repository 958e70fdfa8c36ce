"""The U-Net's maps of the disc, cup, fovea and retina, and the landmarks in them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from models.iedss.view import Photo, Window, largest_patch, network_input
from models.linear import sigmoid
from models.reading import Point
from models.runtimes.backend import Graph

GRAPH = "iedss/unet.onnx"
WIDE_GRAPH = "iedss/unet_wide.onnx"
SIDE = 256
WIDE_SIDE = 512
STRIDE = 2
MAPS = ("disc", "cup", "fovea", "retina")
SURE_OF_DISC = 0.6
ZOOM = 4  # outlines are traced between the map's pixels


@dataclass(frozen=True)
class Disc:
    centre: Point
    diameter: float
    cup_to_disc: float
    """The ratio of their heights."""
    outline: Floats


def view(photo: Photo, window: Window) -> Pixels:
    return photo.view(window, blur=18 if window.size[0] == SIDE else 12, gain=3.0)


@dataclass(frozen=True)
class Maps:
    logits: Floats
    window: Window
    """The part of the photo that the maps cover, at their own size."""

    @classmethod
    def of(cls, photo: Photo, window: Window, graph: Graph) -> "Maps":
        logits = graph({"view": network_input(view(photo, window))})["maps"][0]
        return cls(logits, Window(window.left, window.top, window.scale / STRIDE, logits.shape[1:]))

    def __getitem__(self, name: str) -> Floats:
        return self.logits[MAPS.index(name)]  # type: ignore[no-any-return]

    def disc(self) -> Disc | None:
        chance = cv2.blur(sigmoid(self["disc"]), (3, 3))
        count, patches, boxes, _ = cv2.connectedComponentsWithStats((chance > 0.4).astype(np.uint8))
        # A pale lesion can be larger than the disc, but the network is seldom as sure of it.
        sureness = cv2.blur(np.where(patches > 0, self["disc"], 0), (3, 3))
        row, column = np.unravel_index(np.where(patches > 0, sureness, -np.inf).argmax(), sureness.shape)
        if count == 1 or chance[row, column] < SURE_OF_DISC:
            return None
        x, y, width, height = boxes[patches[row, column], :4]
        left, top = max(x - 2, 0), max(y - 2, 0)
        near = slice(top, y + height + 2), slice(left, x + width + 2)
        disc, cup = (cv2.resize(self[name][near], None, fx=ZOOM, fy=ZOOM) for name in ("disc", "cup"))
        inside = largest_patch((disc > 0).astype(np.uint8))
        rows, columns = np.nonzero(inside)
        if not len(rows):
            return None
        cup_rows = np.nonzero(largest_patch(((cup > 0) & (inside > 0)).astype(np.uint8)))[0]
        outline = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0][:, 0]
        origin = np.array(self.window.to_photo(left, top))
        pixel = 1 / (ZOOM * self.window.scale)
        return Disc(
            centre=(float(origin[0] + (columns.mean() + 0.5) * pixel), float(origin[1] + (rows.mean() + 0.5) * pixel)),
            diameter=float(2 * np.sqrt(len(rows) / np.pi) * pixel),
            cup_to_disc=float((np.ptp(cup_rows) + 1) / (np.ptp(rows) + 1)) if len(cup_rows) else 0.0,
            outline=origin + (outline + 0.5) * pixel,
        )

    def fovea(self, disc: Disc) -> tuple[Point, float]:
        """The heatmap's peak among the places where a fovea can lie beside this disc, and its height from 0 to 1."""
        y, x = np.indices(self["fovea"].shape) + 0.5
        centre = self.window.to_view(disc.centre)
        across, down = x - centre[0], y - centre[1]
        distance = np.hypot(across, down) / (disc.diameter * self.window.scale)
        possible = (distance > 1.3) & (distance < 5.5) & (np.abs(down) < 1.5 * np.abs(across))
        heat = np.where(possible, cv2.blur(self["fovea"], (3, 3)), -50)
        peak = heat.argmax()
        weights = np.exp(heat - heat.flat[peak]) * (np.hypot(x - x.flat[peak], y - y.flat[peak]) < 4)
        point = self.window.to_photo(np.average(x, weights=weights), np.average(y, weights=weights))
        return point, float(sigmoid(heat.flat[peak]))

    def without_lids(self, photo: Photo) -> Photo:
        """The photo with lids, lashes and the camera's own frame masked out."""
        retina = photo.frame.cut(cv2.blur(sigmoid(self["retina"]), (5, 5)), self.window) > 0.5
        return replace(photo, mask=largest_patch(retina.astype(np.uint8)) & photo.mask)
