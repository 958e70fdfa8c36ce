import numpy as np
import pytest

from models.iedss import lesion_atlas
from models.iedss.cafpn import Detection
from models.iedss.decision import MACULAR_HAEMORRHAGE
from models.iedss.view import Photo
from models.reading import Anatomy

EYE = Anatomy(disc=(560, 350), disc_diameter=100, fovea=(310, 350))
PHOTO = Photo.of(np.full((700, 700, 3), (180, 90, 40), np.uint8))


def spot(kind, x, y, side=10, score=0.95):
    return Detection(kind, (x - side / 2, y - side / 2, x + side / 2, y + side / 2), score, side**2)


def table(found, diseases=()):
    return lesion_atlas.atlas(lesion_atlas.lesions(found, EYE), diseases, PHOTO, EYE)


def test_regions_outside_the_photo_are_not_seen_rather_than_clear():
    atlas = table([spot("HE", 310, 200), spot("HE", 300, 210, score=0.35)], ["SG"])
    assert atlas["B2"] == {"HE": 1}
    assert atlas["D2"] == {}
    assert atlas["B6"] is atlas["C3"] is None
    assert atlas["disc"] == {"ICDR": 1}


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ([], "no lesion marked in the regions seen"),
        ([spot("MA", 310, 330)], "1 microaneurysm, macular"),
        ([spot("IRH", 200 + 9 * i, 150) for i in range(14)], "14 intraretinal haemorrhages, all superotemporal"),
        ([spot("HE", 300, 150), spot("HE", 650, 500)], "2 hard exudates, superotemporal and inferonasal"),
    ],
)
def test_the_sentence(found, words):
    assert lesion_atlas.sentence(table(found), None) == words


def test_macular_haemorrhage_takes_an_area_of_blood_in_the_macula():
    dots = [spot("IRH", 280 + 2 * i, 340) for i in range(30)]
    assert lesion_atlas.macular_haemorrhage([*dots, spot("IRH", 310, 150, 80), spot("HE", 310, 340, 80)], EYE) == 0
    assert lesion_atlas.macular_haemorrhage([spot("IRH", 310, 340, 60)], EYE) > MACULAR_HAEMORRHAGE
