import gzip

import geopandas as gpd
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import shapely
from footprints import EAST, NORTH, UTM, google_rows, village, villages, write_google, write_microsoft, write_overture
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from support import DATA, needs_data, paths_to

from earthtally.core.errors import EarthtallyError
from earthtally.models.coverage import covered_ground
from earthtally.sources.objects import read_objects
from earthtally.sources.outlines import measure

BUILDINGS = villages(across=2)[0]
WRITERS = {
    "103_buildings.csv.gz": write_google,
    "no_header.csv.gz": lambda rows, file: write_google(rows, file, header=False),
    "points.csv.gz": lambda rows, file: write_google(rows, file, outlines=False),
    "points_no_header.csv.gz": lambda rows, file: write_google(rows, file, header=False, outlines=False),
    "resaved.csv": lambda rows, file: file.write_text(
        "Buildings\n\n" + google_rows(rows).rename(str.upper).write_csv(separator=";", decimal_comma=True)
    ),
    "microsoft.csv.gz": write_microsoft,
    "overture.parquet": write_overture,
    "utm.parquet": lambda rows, file: rows.to_parquet(file),
    "utm.gpkg": lambda rows, file: rows.to_file(file, promote_to_multi=True),
    "mercator.shp.zip": lambda rows, file: rows.to_crs(3857).to_file(file, driver="ESRI Shapefile"),
    "plain.geojson": lambda rows, file: rows.to_crs(4326).to_file(file),
}


def objects_in(file, within=None):
    return pl.concat(read_objects(paths_to(file), file.name, within))


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_buildings(tmp_path, name):
    WRITERS[name](BUILDINGS, tmp_path / name)
    found, centres = objects_in(tmp_path / name), BUILDINGS.centroid.to_crs(4326)
    np.testing.assert_allclose(found.select("lon", "lat"), np.column_stack([centres.x, centres.y]), atol=2e-7, rtol=0)
    np.testing.assert_allclose(found["area_m2"], BUILDINGS.to_crs(6933).area, atol=0.02)
    np.testing.assert_allclose(found["score"], BUILDINGS["confidence"])
    assert set(found["kind"]) == {"building"} and found["bearing"].count() == (0 if "points" in name else len(found))


@given(st.integers(0, 1000), st.floats(-180, 180), st.floats(-70, 70))
def test_outlines_measure_as_the_ellipsoid_does(seed, lon, lat):
    random = np.random.default_rng(seed)
    plain = shapely.convex_hull(shapely.multipoints(random.normal([lon, lat], 1e-4, (6, 2))))
    holed = shapely.difference(plain.buffer(1e-4), plain)
    twin = shapely.MultiPolygon([plain, shapely.transform(holed, lambda points: points + 1e-3)])
    shapes, road = (
        [holed, plain, None, shapely.reverse(plain), twin],
        shapely.LineString([(lon, lat), (lon, lat + 0.01)]),
    )
    found = measure(pa.array(shapely.to_wkb([*shapes, road])), "EPSG:4326")
    for row in found.drop_nulls("area_m2").iter_rows(named=True):
        shape = shapely.orient_polygons(shapes[row["row"]])
        assert row["area_m2"] == pytest.approx(Geod(ellps="WGS84").geometry_area_perimeter(shape)[0], rel=1e-3)
        assert (row["lon"], row["lat"]) == pytest.approx(shape.centroid.coords[0], abs=1e-7)
    assert found["area_m2"].count() == 4
    assert found["length_m"].sum() == pytest.approx(Geod(ellps="WGS84").geometry_length(road), rel=1e-5)


def test_a_bearing_is_that_of_the_walls():
    shapes = [village(np.random.default_rng(0), 500_000, 0, 1, bearing)[0] for bearing in (10, 44, 80, 100)]
    assert measure(pa.array(shapely.to_wkb(shapes)), UTM)["bearing"].to_list() == pytest.approx(
        [10, 44, 80, 10], abs=0.01
    )


@pytest.mark.parametrize("name", ["103_buildings.csv.gz", "microsoft.csv.gz", "overture.parquet"])
def test_a_file_that_is_cut_short_is_refused_by_name(tmp_path, name):
    WRITERS[name](BUILDINGS, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-2000])
    with pytest.raises(EarthtallyError, match=name):
        objects_in(tmp_path / name)


def test_faults_in_the_rows(tmp_path):
    BUILDINGS.assign(confidence=80).to_file(tmp_path / "percent.gpkg")
    (tmp_path / "metres.csv").write_text('id,wkt\n1,"POINT (400000 900000)"\n')
    (tmp_path / "bad.csv.gz").write_bytes(gzip.compress(google_rows(BUILDINGS).write_csv().replace("((", "(").encode()))
    for name, words in {"percent.gpkg": "from 0 to 1", "metres.csv": "not degrees", "bad.csv.gz": "corrupt"}.items():
        with pytest.raises(EarthtallyError, match=f"{name} .*{words}"):
            objects_in(tmp_path / name)


def test_an_openstreetmap_file_gives_buildings_roads_and_amenities(tmp_path):
    places = [(0, 0), (0, 1e-4), (1e-4, 1e-4), (1e-4, 0), (0.01, 0)]
    nodes = "".join(f'<node id="{n}" lon="{x + 1}" lat="{y}"/>' for n, (x, y) in enumerate(places, 1))
    nodes += '<node id="6" lon="0" lat="0.002"><tag k="amenity" v="clinic"/></node>'
    ways = [
        ([1, 2, 3, 4, 1], {"building": "school", "amenity": "school"}),
        ([1, 2, 3, 1], {"building": "no"}),
        ([1, 5], {"highway": "primary_link"}),
        ([2, 5], {"highway": "proposed"}),
    ]
    for number, (refs, tags) in enumerate(ways, 1):
        parts = [*(f'<nd ref="{ref}"/>' for ref in refs), *(f'<tag k="{k}" v="{v}"/>' for k, v in tags.items())]
        nodes += f'<way id="{number}">{"".join(parts)}</way>'
    (tmp_path / "a.osm").write_text(f'<?xml version="1.0"?><osm version="0.6">{nodes}</osm>')
    found = objects_in(tmp_path / "a.osm").group_by("kind", "class_name").agg(pl.sum("area_m2", "length_m").round())
    assert sorted(found.rows()) == [
        ("amenity", "clinic", 0, 0),
        ("amenity", "school", 123, 0),
        ("building", "school", 123, 0),
        ("line", "primary", 0, 1113),
    ]


def test_a_cut_out_town_ends_at_its_edge_and_villages_have_their_land():
    random = np.random.default_rng(0)

    def covers(x, y, *offsets):
        places = gpd.points_from_xy(EAST + np.r_[x, offsets], NORTH + np.r_[y, [0] * len(offsets)], crs=UTM).to_crs(
            4326
        )
        return shapely.contains(covered_ground(places.x[: len(x)], places.y[: len(x)]), places[len(x) :]).tolist()

    assert covers(*random.uniform(-5000, 5000, (2, 5000)), 0, 4990, 5600) == [True, True, False]
    x, y = np.repeat([[0, 30_000, 0, 400_000], [-9000, 0, 9000, 0]], 50, axis=1) + random.normal(0, 100, (2, 200))
    assert covers(x, y, 15_000, 38_000, 45_000, 200_000, 405_000) == [True, True, False, False, True]
    assert covers([0], [0], 0, 500) == [True, False]


@needs_data
def test_the_providers_own_files():
    formats = DATA / "formats"
    google, microsoft = (
        objects_in(formats / "open_buildings_one_row.csv"),
        objects_in(formats / "microsoft_two_rows.csv.gz"),
    )
    assert google.select("area_m2", "score").row(0) == (44.12, 0.8365) and microsoft["score"].count() == 1
    assert objects_in(formats / "overture_buildings.parquet").height == 100
    vatican = formats / "microsoft_2022_vatican.geojsonl"
    assert objects_in(vatican).height == len(vatican.read_text().splitlines())
    comoros = objects_in(formats / "comores-latest.osm.pbf")
    assert comoros.filter(kind="building").height == pytest.approx(81_122, abs=5)
    assert objects_in(DATA / "damage/mariupol/overture_buildings_shp.zip").height == 20_480
