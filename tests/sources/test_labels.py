import json

import cv2
import geopandas
import numpy as np
import polars as pl
import pytest
import shapely
from PIL import Image, ImageOps
from support import DATA, needs_data, write_study

from earthtally.core.errors import EarthtallyError
from earthtally.demo.drawing import utm_grid, write_raster
from earthtally.models.detection.plots import Plot
from earthtally.sources import xview
from earthtally.sources.labels import read_labels
from earthtally.sources.mosaic import Mosaic
from earthtally.study.file import load_study

GRID = utm_grid(460_000, 112_000, 100, 80)


def labels_of(folder, labels, extra="", images="images/*"):
    text = f'[detectors.d]\ntrain = {{ images = "{images}", labels = "{labels}" }}\n{extra}'
    detector = load_study(write_study(folder, text) / "earthtally.toml").detectors["d"]
    return read_labels(detector, detector.train)


def pixel_boxes(labelled):
    return shapely.bounds(labelled.scene.grid.shapes_to_pixels(labelled.shapes)).round(2).tolist()


@pytest.fixture
def folder(tmp_path):
    write_raster(tmp_path / "images/100.tif", GRID, np.full((80, 100, 3), 90, np.uint8))
    return tmp_path


def test_xview_skips_and_counts_its_oddities(folder):
    (folder / "images/._100.tif").write_bytes(b"resource fork")
    rows = [(18, "-5,10,20,30", "100"), (75, "1,1,9,9", "100"), (73, "200,1,220,9", "100"), (94, "1,1,9,9", "100")]
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [0, 0]}}
        | {"properties": {"type_id": kind, "bounds_imcoords": box, "image_id": f"{image}.tif"}}
        for kind, box, image in [*rows, (73, "1,1,9,9", "1395")]
    ]
    (folder / "x.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    parents = labels_of(folder, "x.geojson", 'format = "xview"')
    assert (parents.scenes[0].names, pixel_boxes(parents.scenes[0])) == (["Passenger Vehicle"], [[0, 10, 20, 30]])
    assert len(parents.parents) == 10 and list(parents.skipped.values()) == [1] * 5
    children = labels_of(folder, "x.geojson", 'format = "xview"\nclasses = "child"')
    assert children.scenes[0].names == ["Small Car", "Tower"] and len(children.parents) == 60


def test_yolo_folders_need_no_georeference(tmp_path):
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    for name in ("a", "empty"):
        cv2.imwrite(str(tmp_path / f"images/{name}.png"), np.full((80, 100, 3), 90, np.uint8))
    (tmp_path / "labels/a.txt").write_text("1 0.5 0.25 0.2 0.25\n\n0 .1 .1 .3 .1 .3 .5 .1 .5\n")
    with pytest.raises(EarthtallyError, match="Nothing names the classes"):
        labels_of(tmp_path, "labels", 'format = "yolo"')
    (tmp_path / "data.yaml").write_text("names: [hut, truck]")
    first, empty = labels_of(tmp_path, "labels", 'format = "yolo"').scenes
    assert (first.names, pixel_boxes(first), empty.names) == (["truck", "hut"], [[40, 10, 60, 30], [10, 8, 30, 40]], [])
    assert first.scene.grid.pixel_size_m() == pytest.approx((0.3, 0.3))


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_any_vector_file_in_any_crs(folder, suffix):
    shapes = [GRID.shape_to_lonlat(shapely.box(*box)) for box in [(10, 10, 30, 20), (500, 0, 510, 10)]]
    geopandas.GeoDataFrame({"Label": ["hut", "hut"]}, geometry=shapes, crs=4326).to_crs(3857).to_file(
        folder / f"l.{suffix}"
    )
    found = labels_of(folder, f"l.{suffix}")
    assert (pixel_boxes(found.scenes[0]), found.skipped) == ([[10, 10, 30, 20]], {"labels off every image": 1})


@needs_data
def test_the_xview_hierarchy_and_the_real_label_file(tmp_path):
    classes = pl.read_csv(DATA / "xview/classes.csv")
    assert [(i, name, xview.PARENT_OF_CLASS[name]) for i, name in sorted(xview.CLASS_OF_TYPE.items())] == classes.rows()
    write_raster(
        tmp_path / "images/100.tif", utm_grid(460_000, 112_000, 3000, 3000), np.zeros((3000, 3000, 1), np.uint8)
    )
    found = labels_of(tmp_path, DATA / "xview/original_excerpt.geojson", 'format = "xview"')
    listed = json.loads((DATA / "xview/original_excerpt.geojson").read_text())["features"]
    assert 0 < len(found.scenes[0].names) == len(listed) - found.skipped.total()


def yolo_folder(folder, rows, image="a.png", settings="names: [hut]", orientation=1):
    pixels = np.full((80, 100, 3), 40, np.uint8)
    pixels[10:30, 40:60] = 240
    turn_back = {1: None, 2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
    turn_back |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}
    picture, exif = Image.fromarray(pixels), Image.Exif()
    picture = picture.transpose(Image.Transpose[turn_back[orientation]]) if orientation > 1 else picture
    exif[274] = orientation
    (folder / "images").mkdir()
    picture.save(folder / "images" / image, exif=exif)
    (folder / "images/a.txt").write_text(rows)
    (folder / "data.yaml").write_text(settings)
    return labels_of(folder, "images/*.txt", 'format = "yolo"')


BOX = "0 0.5 0.25 0.2 0.25"


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (f"{BOX}\n{BOX}\n", {}),
        (f"{BOX} 0.93", {}),
        ("0.0, 0.5, 0.25, 0.2, 0.25", {}),
        ("0 .4 .125 .6 .125 .6 .375 .4 .375 0.93", {}),
        (f"{BOX} 0.45 0.2 2 0 0 0", {}),
        (f"{BOX} 0.45 0.2 0.55 0.3", {"settings": "names: [hut]\nkpt_shape: [2, 2]"}),
        (BOX, {"image": "A.webp"}),
    ],
)
def test_yolo_rows_as_tools_write_them(tmp_path, rows, options):
    assert pixel_boxes(yolo_folder(tmp_path, rows, **options).scenes[0]) == [[40, 10, 60, 30]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_lie_on_the_picture_as_it_is_shown(tmp_path, orientation):
    (labelled,) = yolo_folder(tmp_path, BOX, "a.jpg", orientation=orientation).scenes
    shown = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "images/a.jpg")))
    plot = Plot.whole(labelled, 0.3)
    assert np.abs(Mosaic([labelled.scene]).read(plot.grid).rgb.astype(int) - shown).mean() < 2
    assert shapely.bounds(plot.objects()[0]).round(1).tolist() == [[40, 10, 60, 30]]


def vector_labels(folder, shapes, **columns):
    outlines = [GRID.shape_to_lonlat(shape) for shape in shapes]
    geopandas.GeoDataFrame(columns, geometry=outlines, crs=4326).to_file(folder / "l.geojson")
    return labels_of(folder, "l.geojson")


HUTS = [shapely.box(left, 10, left + 8, 18) for left in range(0, 90, 10)]


def test_a_dissolved_layer_is_split_but_a_building_in_two_parts_is_not(folder):
    assert len(vector_labels(folder, [shapely.MultiPolygon(HUTS)]).scenes[0].names) == 9
    assert len(vector_labels(folder, [shapely.MultiPolygon(HUTS[:2]), *HUTS[2:]]).scenes[0].names) == 8
    assert len(vector_labels(folder, [shapely.MultiPolygon(HUTS[::8]), *HUTS[1:8]]).scenes[0].names) == 9


def test_classes_by_id_or_in_several_spellings_and_repeated_labels(folder):
    assert list(vector_labels(folder, HUTS[:3], class_id=[2, 1, 2]).parents) == ["1", "2"]
    found = vector_labels(folder, [*HUTS[:3], HUTS[0]], label=["hut", "Hut ", "hut", "hut"])
    assert (found.scenes[0].names, found.skipped) == (["hut"] * 3, {"repeated labels": 1})


def test_points_are_refused_as_points(folder):
    with pytest.raises(EarthtallyError, match="are points, but a detector needs polygons"):
        vector_labels(folder, shapely.centroid(HUTS))
