"""The scanning path, with an exact stand-in for the network: it boxes every patch of one colour."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st

from earthtally.core.grid import Pixels
from earthtally.demo.drawing import utm_grid
from earthtally.models.detection.boxes import bounds, distinct_boxes
from earthtally.models.detection.scanning import scan
from earthtally.models.detection.windows import plan_windows

SIDE = 2100
GRID = utm_grid(460_000, 112_000, SIDE, SIDE)
WINDOWS = plan_windows(shapely.box(0, 0, SIDE, SIDE))
SEAM = WINDOWS[0].core[2]


class Colours:
    name = "colours"

    def run(self, images):
        for tag, rgb in images:
            rows = []
            for colour in (1, 2):
                stats = cv2.connectedComponentsWithStats((rgb[..., 0] == colour).view(np.uint8), connectivity=4)[2][1:]
                rows += [(x + w / 2, y + h / 2, w, h, 0, 0.9, 0) for x, y, w, h, _ in stats]
            yield tag, np.reshape(rows, (-1, 7)).T


def found_in(planted):
    image = np.zeros((4000, 4000, 3), np.uint8)
    for index, (left, top, right, bottom) in enumerate(planted):
        image[top + 64 : bottom + 64, left + 64 : right + 64] = 1 + index % 2

    def read(grid):
        left, top = (round(value) + 64 for value in ~GRID.transform @ (grid.transform.c, grid.transform.f))
        rgb = image[top : top + grid.height, left : left + grid.width]
        return Pixels(grid, rgb, np.zeros(rgb.shape[:2], np.int32))

    result = scan(GRID, WINDOWS, read, Colours())
    assert result.ground.area_m2 == pytest.approx(1050**2, rel=0.002)
    return sorted(map(tuple, bounds(result.boxes).round().astype(int).tolist()))


@settings(max_examples=20)
@given(st.integers(SEAM - 300, SEAM + 40), st.integers(SEAM - 300, SEAM + 40), st.integers(8, 300), st.integers(8, 300))
@example(788, SEAM - 44, 8, 120)
def test_an_object_of_any_size_near_a_corner_of_four_windows_counts_once(left, top, width, height):
    assert len(WINDOWS) == 4
    planted = [(left, top, left + width, top + height)]
    assert found_in(planted) == planted


@given(st.tuples(*[st.integers(-200, 9000)] * 2, *[st.integers(1, 9000)] * 2))
def test_cores_tile_any_extent_and_each_is_read_with_its_margin(place):
    extent = shapely.box(*place[:2], place[0] + place[2], place[1] + place[3])
    cores, reads = (
        shapely.box(*np.transpose([getattr(w, part) for w in plan_windows(extent)])) for part in ("core", "read")
    )
    assert shapely.area(shapely.intersection(cores, extent)).sum() == pytest.approx(extent.area, abs=1)
    assert shapely.covers(reads, shapely.intersection(shapely.buffer(cores, 31), extent)).all()


def test_an_object_longer_than_a_window_counts_once():
    assert found_in([(500, 500, 2000, 540)]) == [(500, 500, 2000, 540)]


@pytest.mark.parametrize("shift", range(0, 14, 3))
def test_touching_huts_on_a_seam_stay_apart(shift):
    planted = [(left, SEAM - 10, left + 14, SEAM + 6) for left in range(SEAM - 160 + shift, SEAM + 140, 14)]
    assert found_in(planted) == planted


def test_an_object_gets_one_class_and_no_cap_applies():
    x, y = np.mgrid[:40, :40].reshape(2, -1) * 20.0
    one = np.stack([x, y, *np.full((2, 1600), 12), 0 * x, 0 * x + 0.9, 0 * x])
    other = one + np.array([1, 0, 0, 0, 0, -0.2, 1])[:, None]
    assert distinct_boxes(np.hstack([other, one]))[:, 6].tolist() == [0] * 1600


def test_rotated_neighbours_stay_apart():
    ships = np.array([[100 + 8 * n, 100 - 8 * n, 80, 10, np.pi / 4, 0.9, 0] for n in (0, 1, 0.1)])
    assert len(distinct_boxes(ships.T)) == 2
