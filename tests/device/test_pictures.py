import numpy as np

from device.pictures import LESION_COLOURS, overlay, picture
from models.reading import Anatomy, Lesion, Reading


def test_heat_tints_only_where_it_is_hot_and_only_the_deciding_frame():
    frame, heat = np.full((80, 140), 60, np.uint8), np.zeros((8, 14), np.float32)
    heat[2, 3] = 1
    reading = Reading("oct", heat=heat, frame=5)
    drawn = overlay(frame, reading)
    assert drawn[25, 35, 0] > 150
    assert (drawn[60:, 80:] == 60).all()
    assert (overlay(frame, reading, index=4) == 60).all()


def test_a_photo_gets_landmarks_and_lesions_but_no_regions_outside_its_field():
    photo = np.zeros((600, 800, 3), np.uint8)
    photo[100:500, 200:700] = (150, 70, 30)
    lesion = Lesion("HE", (300, 200, 320, 220), 0.9, "B3")
    drawn = overlay(photo, Reading("fundus", anatomy=Anatomy((600, 300), 60, (450, 300)), lesions=(lesion,)))
    assert tuple(drawn[198, 310]) == LESION_COLOURS["HE"]
    assert min(drawn[300, 450].min(), drawn[300, 630].min()) > 200
    assert not drawn[510:].any()
    assert tuple(photo[300, 450]) == (150, 70, 30)


def test_stored_colour_and_heat_come_back(desk):
    capture, images = desk.send(), desk.clinic.store.images
    images.save(capture.id, [np.full((32, 32, 3), (200, 80, 20), np.uint8)], Reading("oct", heat=np.ones((2, 2))))
    assert np.allclose(picture(images, capture, overlaid=False), (200, 80, 20), atol=3)
    assert picture(images, capture)[..., 1].min() > 150
