import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from earthtally.core import ground
from earthtally.core.cells import cell_bounds, cells_near
from earthtally.core.threads import map_ahead

longitudes, latitudes = st.floats(-179.99, 179.99), st.floats(-70, 70)


@given(longitudes, latitudes)
def test_a_box_has_its_area_anywhere_on_the_ellipsoid(lon, lat):
    (box,) = ground.boxes(ground.square_bounds(np.array([lon]), np.array([lat]), 10_000))
    assert abs(Geod(ellps="WGS84").geometry_area_perimeter(shapely.orient_polygons(box))[0]) == pytest.approx(
        1e8, rel=1e-4
    )
    assert ground.area_m2(box) == pytest.approx(1e8, rel=1e-4)


@given(longitudes, latitudes)
def test_a_point_lies_in_its_cell(lon, lat):
    for cell in cells_near(np.array([shapely.Point(lon, lat)])):
        assert shapely.box(*cell_bounds(cell)).distance(shapely.Point(lon, lat)) < 1e-9


def test_cells_are_quadkeys():
    # Tile x = 3, y = 5 at zoom 3 is "213" in Microsoft's description of the scheme.
    (cell,) = cells_near(np.array([shapely.Point(-20, -50)]))
    assert cell.startswith("213") and len(cell) == 12


def test_cells_reach_across_the_antimeridian():
    found = cells_near(np.array([shapely.Point(179.9999, 10)]), margin_m=100)
    assert sorted(cell_bounds(cell)[0] for cell in found) == [-180, 180 - 360 / 4096]


def test_threads_keep_order_and_do_not_run_far_ahead():
    started = []
    results = map_ahead(lambda item: started.append(item) or item**2, range(100), threads=2)
    assert next(results) == 0 and len(started) <= 5
    assert list(results) == [item**2 for item in range(1, 100)]
