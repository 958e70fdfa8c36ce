import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.iedss import regions
from models.reading import Anatomy

RIGHT = Anatomy(disc=(250, 0), disc_diameter=100, fovea=(0, 0))


@pytest.mark.parametrize(
    ("point", "region"),
    [
        ((0, -50), "B1"),
        ((0, 50), "D1"),
        ((-150, -10), "B2"),
        ((0, 300), "D3"),
        ((240, -400), "B4"),
        ((-700, 10), "D5"),
        ((0, -800), "B6"),
        ((320, -20), "A1"),
        ((260, 400), "C2"),
        ((700, -10), "A3"),
        ((900, 10), "C4"),
        ((230, 30), "disc"),
    ],
)
def test_a_right_eye(point, region):
    assert regions.region_of(point, RIGHT) == region


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(-1.2, 1.2), st.booleans(), st.floats(0.2, 5))
def test_regions_follow_a_tilted_head_and_either_eye(tilt, left, scale):
    matrix = scale * np.array([[math.cos(tilt), -math.sin(tilt)], [math.sin(tilt), math.cos(tilt)]])
    matrix[0] *= -1 if left else 1
    points = np.random.default_rng(0).uniform(-900, 900, (2000, 2))
    moved = Anatomy(tuple(matrix @ RIGHT.disc + 77), 100 * scale, (77, 77))
    places = regions.indices(points, RIGHT)
    assert len(set(places)) == len(regions.REGIONS) == 21
    assert (regions.indices(points @ matrix.T + 77, moved) == places).all()
    assert regions.eye(moved) == ("L" if left else "R")
    assert all(regions.region_of(point, moved) == name for name, point in regions.label_points(moved).items())
