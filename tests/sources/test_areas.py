import json
import struct

import geopandas
import numpy as np
import pyarrow as pa
import pyogrio
import pytest
import shapely
from support import study_of

from earthtally.core.errors import EarthtallyError
from earthtally.sources.areas import read_named_areas
from earthtally.sources.vectors import attributes_of

WEST, MIDDLE, EAST, ISLAND = (shapely.box(left, 9, left + 1, 10) for left in (7, 8, 9, 5))


def areas_in(folder, area, more=""):
    text = '[surveys.s]\ntable = "a"\nid = "i"\ntarget = "t"\nrasters = { a = "b" }\n'
    wanted = study_of(folder, f'{text}map = {{ area = {area}, name = "name"{more} }}').surveys["s"].map
    areas = read_named_areas(wanted)
    return {name: round(shape.area, 2) for name, shape in zip(areas.names, areas.outlines, strict=True)}


def save(path, shapes, layer=None, encoding=None, **columns):
    geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=4326).to_file(path, layer=layer, encoding=encoding)
    return f'"{path.name}"'


def test_a_layer_of_mixed_types_is_among_the_choices(tmp_path):
    file = save(tmp_path / "a.gpkg", [shapely.Point(7, 9)], "towns", name=["Town"])
    save(tmp_path / "a.gpkg", [WEST | EAST], "lakes", depth=[3])
    pyogrio.write_dataframe(
        geopandas.GeoDataFrame({"name": ["W", "E"]}, geometry=[WEST | ISLAND, EAST], crs=4326),
        tmp_path / "a.gpkg", "adm1", geometry_type="Unknown", promote_to_multi=False,
    )  # fmt: skip
    assert areas_in(tmp_path, file) == {"E": 1, "W": 2}
    save(tmp_path / "a.gpkg", [WEST | EAST], "adm0", name=["Country"])
    with pytest.raises(EarthtallyError, match=r"several layers .* adm1, adm0\. .* layer ="):
        areas_in(tmp_path, file)
    assert areas_in(tmp_path, '{ file = "a.gpkg", layer = "adm1" }') == {"E": 1, "W": 2}


def test_kml_folders_are_one_layer_and_their_pins_are_not_areas(tmp_path):
    def placemark(name, shape):
        ring = " ".join(f"{x},{y},0" for x, y in shapely.get_coordinates(shape))
        ring = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
        outline = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
        pin = "<Placemark><name>Pin</name><Point><coordinates>7,9</coordinates></Point></Placemark>"
        return f"<Folder><name>{name}s</name>{pin}<Placemark><name>{name}</name>{outline}</Placemark></Folder>"

    folders = placemark("West", WEST) + placemark("East", EAST)
    (tmp_path / "a.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>')
    assert areas_in(tmp_path, '"a.kml"') == {"East": 1, "West": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_shapefile_that_does_not_declare_its_encoding(tmp_path, encoding):
    file = save(tmp_path / "a.shp", [WEST, EAST], encoding=encoding, name=["Ségou", "Kédougou"], région=["a", "b"])
    (tmp_path / "a.cpg").unlink()
    table = bytearray((tmp_path / "a.dbf").read_bytes())
    table[29] = 0
    (tmp_path / "a.dbf").write_bytes(table)
    assert areas_in(tmp_path, file) == {"Kédougou": 1, "Ségou": 1}


def test_a_true_circle(tmp_path):
    circle = struct.pack("<BII", 1, 10, 1) + struct.pack("<BII6d", 1, 8, 3, 7, 9, 9, 9, 7, 9)
    rows = pa.table({"name": ["Round"], "geometry": [circle]})
    pyogrio.write_arrow(rows, tmp_path / "a.gpkg", geometry_name="geometry", geometry_type="Unknown", crs="EPSG:4326")
    assert areas_in(tmp_path, '"a.gpkg"') == {"Round": round(np.pi, 2)}


def test_a_code_that_its_domain_does_not_list_stays_a_code():
    coded = pa.DictionaryArray.from_arrays(pa.array([1, 99, None, 0], pa.int16()), [None, "Pleiades"], safe=False)
    assert attributes_of(pa.table({"sensor": coded}))["sensor"].to_list() == ["Pleiades", "99", None, "0"]


@pytest.mark.parametrize(
    ("shapes", "columns"),
    [
        ([WEST, EAST, MIDDLE], {}),
        ([WEST, ISLAND, MIDDLE], {"code": ["N1", "S1", "S2"]}),
        ([WEST, MIDDLE, EAST], {"state": ["North", "South", "South"]}),
    ],
)
def test_two_districts_with_one_name_are_never_merged(tmp_path, shapes, columns):
    file = save(tmp_path / "a.geojson", shapes, name=["Bassa", "Bassa", "Other"], fid=[1, 2, 3], **columns)
    with pytest.raises(EarthtallyError, match=r'called "Bassa".* Set surveys\.s\.map\.id'):
        areas_in(tmp_path, file)
    assert areas_in(tmp_path, file, ', id = "fid"') == {"Bassa (1)": 1, "Bassa (2)": 1, "Other": 1}
    assert areas_in(tmp_path, file, ', id = "name"') == {"Bassa": 2, "Other": 1}


@pytest.mark.parametrize(
    ("shapes", "columns"),
    [
        ([WEST, ISLAND, MIDDLE], {}),
        ([WEST, EAST, MIDDLE], {"code": ["N1", "N1", "S2"], "Shape_Area": [1, 2, 3]}),
        ([WEST, MIDDLE, EAST], {"district": ["a", "b", "c"]}),
    ],
)
def test_islands_exclaves_and_subdivisions_are_one_area(tmp_path, shapes, columns):
    file = save(tmp_path / "a.geojson", shapes, name=["Bassa", "Bassa", "Other"], **columns)
    assert areas_in(tmp_path, file) == {"Bassa": 2, "Other": 1}


def test_an_area_whose_outline_is_lost_is_named(tmp_path):
    file = save(tmp_path / "a.geojson", [WEST, EAST], name=["West", "East"])
    features = json.loads((tmp_path / "a.geojson").read_text())
    features["features"][1]["geometry"] = None
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    with pytest.raises(EarthtallyError, match="feature 2 has no readable outline"):
        areas_in(tmp_path, file)
