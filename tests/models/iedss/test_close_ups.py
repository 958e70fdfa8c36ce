import cv2
import numpy as np

from models.iedss import close_ups
from models.iedss.cafpn import Detection
from models.iedss.close_ups import TILE
from models.iedss.localisation import Located
from models.iedss.unet import Disc
from models.iedss.view import FLAT, Photo

DISC = Disc((800, 500), 140, 0.3, np.zeros((0, 2)))
BLOOD, EXUDATE = (110, 30, 20), (230, 190, 90)


def tiles(*spots):
    """The green at the middle of each tile, against featureless retina."""
    rgb = np.full((1000, 1000, 3), (180, 90, 40), np.uint8)
    for kind, x, y, _ in spots:
        cv2.circle(rgb, (x, y), 5, EXUDATE if kind == "HE" else BLOOD, cv2.FILLED)
    found = [Detection(kind, (x - 5, y - 5, x + 5, y + 5), score, 80) for kind, x, y, score in spots]
    photo = Photo.of(rgb)
    mosaic = close_ups.views(Located("fundus", photo, photo, DISC, (450, 500)), found)["suspects"]
    return np.sign(mosaic[TILE // 2 :: TILE, TILE // 2 :: TILE, 1].ravel().astype(int) - FLAT).tolist()


def test_each_suspect_is_in_the_middle_of_a_tile_and_the_rest_are_blank():
    assert tiles(("IRH", 300, 200, 0.5), ("HE", 610, 777, 0.9)) == [1, -1] + [0] * 23
    assert tiles() == [0] * 25


def test_many_bright_spots_do_not_crowd_out_one_faint_haemorrhage():
    bright = [("HE", x, y, 0.99) for x in range(100, 700, 70) for y in range(100, 700, 70)]
    assert tiles(*bright, ("IRH", 300, 850, 0.31)) == [1, -1] + [1] * 23


def test_two_marks_on_one_lesion_share_a_tile():
    assert tiles(("IRH", 300, 200, 0.9), ("MA", 303, 201, 0.8)) == [-1] + [0] * 24


def test_without_a_disc_there_are_no_close_ups():
    photo = Photo.of(np.full((300, 300, 3), 120, np.uint8))
    assert close_ups.views(Located("fundus", photo, photo), []) == {}
