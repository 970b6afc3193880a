import datetime
import shutil

import geopandas
import pandas as pd
import polars as pl
import pytest
from support import DATA, needs_data

from earthtally.core.errors import EarthtallyError
from earthtally.sources.damage import read_damage
from earthtally.study.destruction import Release

FIRST, SECOND = datetime.date(2014, 9, 6), datetime.date(2015, 1, 22)


def points_in(path, **keys):
    return read_damage(path, Release(file=path.name, **keys))


def classes_in(tmp_path, header, cells, **keys):
    rows = [f"38.{place},36.1,2015-01-22,{cell}" for place, cell in enumerate(cells)]
    (tmp_path / "d.csv").write_text("\n".join([f"lon,lat,{header}", *rows]))
    return points_in(tmp_path / "d.csv", **keys)["damage"].to_list()


def destroyed(path):
    return points_in(path).filter(damage="destroyed").group_by("date").len().sort("date")["len"].to_list()


def two_rounds(tmp_path, header, first="Severe Damage", date="2015-01-22"):
    rows = [f"38.1,36.1,2014-09-06,{first},2015-01-22,Destroyed", f"38.2,36.2,,,{date},2"]
    (tmp_path / "d.csv").write_text("\n".join([f"X,Y,{header}", *rows]))
    return tmp_path / "d.csv"


EXPECTED = [(38.1, 36.1, FIRST, "severe"), (38.1, 36.1, SECOND, "destroyed"), (38.2, 36.2, SECOND, "severe")]


@pytest.mark.parametrize(
    "header",
    [
        "SensDt,DmgCls,SensDt_2,DmgCls_2",
        "SensDt,DaSitCl,SensorDate,DaSitCl2",
        "SensorDate,Main_Damag,SensorDa_1,Main_Dam_1",
        "SensorDa_9,Main_Dam_9,SensorD_10,Main_Da_10",
        "SensorDate,Main_Damag,SensorDa_1,DmgCls_2",
        "sensordate_13,main_damage_site_class_13,SENSORDATE_14,MAIN_DAMAGE_SITE_CLASS_14",
        "SensDt,Assessed,SensDt_2,DmgCls_2",
    ],
)
def test_the_family_of_layouts(tmp_path, header):
    path = two_rounds(tmp_path, header)
    assert sorted(points_in(path).rows()) == EXPECTED
    shuffled = pl.read_csv(path, infer_schema=False)
    shuffled[:, [5, 3, 0, 2, 4, 1]].write_csv(path)
    assert sorted(points_in(path).rows()) == EXPECTED


def test_an_undated_class_takes_its_columns_only_date(tmp_path):
    assert points_in(two_rounds(tmp_path, "SensDt,DmgCls,SensDt_2,DmgCls_2", date="")).rows() == EXPECTED


def test_a_blank_or_carried_over_date_is_the_last_of_its_round(tmp_path):
    seconds = ["2015-01-20", "2015-01-22", "", "2014-09-06", "1899-12-30"]
    rows = [f"38.{place},36.1,2014-09-06,6,{date},1" for place, date in enumerate(seconds)]
    (tmp_path / "d.csv").write_text("\n".join(["X,Y,SensorDate,d_Main_Dam,SensorDa_1,d_Main_D_1", *rows]))
    assert destroyed(tmp_path / "d.csv") == [1, 4]
    (tmp_path / "d.csv").write_text("X,Y,SensDt,DmgCls\n38,36,2014-09-06,1\n38,37,2015-01-22,1\n38,38,,1")
    with pytest.raises(EarthtallyError, match=r"data row 3.*holds no single round"):
        destroyed(tmp_path / "d.csv")


def test_unosats_codes_and_words(tmp_path):
    expected = ["destroyed", "severe", "moderate", "possible", "other", "none", "other", "destroyed", *["other"] * 6]
    assert classes_in(tmp_path, "SensorDate,Main_Damage_Site_Class", [0, *range(1, 15)]) == expected
    words = ["Destroyed (Demolition Zone)", "Lava Flow", "Road Damage from Tank Passage", "Highly Damaged", "None"]
    assert classes_in(tmp_path, "SensDt,DmgCls", words) == ["destroyed", "other", "other", "severe"]


def test_other_peoples_codes_need_their_scale(tmp_path):
    grades = ["none", "moderate", "severe", "destroyed"]
    for header in ("date,damage", "date,damage_class"):
        with pytest.raises(EarthtallyError, match=r'scale of the codes 1, 2, 3, 4 .* codes = "xbd"'):
            classes_in(tmp_path, header, [1, 2, 3, 4])
    assert classes_in(tmp_path, "date,damage", [1, 2, 3, 4.0], codes="xbd") == grades
    assert classes_in(tmp_path, "date,damage", [0, 1], codes={"0": "none", "1": "destroyed"}) == ["none", "destroyed"]
    words = ["no-damage", "minor-damage", "major-damage", "destroyed", "un-classified"]
    assert classes_in(tmp_path, "date,subtype", words) == grades


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized/laundered")
def test_twelve_rounds_in_a_shapefile_and_a_zip_that_holds_them_twice(tmp_path):
    columns = {"SensorDate": "2023-01-15", "Main_Damage_Site_Class": 1}
    for n in range(2, 13):
        columns |= {f"SensorDate_{n}": f"2023-{n:02d}-15", f"Main_Damage_Site_Class_{n}": 1, f"Damage_Status_{n}": 3}
    frame = geopandas.GeoDataFrame([columns] * 2, geometry=geopandas.points_from_xy([38, 39], [36, 36]), crs=4326)
    (tmp_path / "in").mkdir()
    for name in ("d.shp", "d.gpkg"):
        frame.to_file(tmp_path / "in" / name)
    table = tmp_path / "in/d.dbf"
    assert b"Damage_S10" in table.read_bytes()
    table.write_bytes(table.read_bytes().replace(b"Damage_S10", b"Damage__10"))  # As ArcGIS cuts it.
    shutil.make_archive(tmp_path / "both", "zip", tmp_path / "in")
    assert destroyed(tmp_path / "in/d.shp") == destroyed(tmp_path / "both.zip") == [2] * 12


@needs_data
def test_unosats_downloads_for_ukraine():
    release = points_in(DATA / "damage/mariupol/unosat_2022-05-12_shp.zip").filter(damage="destroyed")
    assert dict(release["date"].dt.month().value_counts().rows()) == {3: 61, 5: 315}
    assert points_in(DATA / "damage/mariupol/unosat_ukraine_gdb.zip").height == 5034


def test_an_unknown_class_and_an_unpaired_round_are_named(tmp_path):
    with pytest.raises(EarthtallyError, match='"DmgCls" holds "Pulverised"'):
        points_in(two_rounds(tmp_path, "SensDt,DmgCls,SensDt_2,DmgCls_2", first="Pulverised"))
    with pytest.raises(EarthtallyError, match="each round needs one of each"):
        points_in(two_rounds(tmp_path, "SensDt,DmgCls,SensDt_2,Mystery"))


@needs_data
@pytest.mark.parametrize("suffix", ["csv", "geojson", "shp", "gdb", "gdb.zip"])
@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized/laundered", "ignore:Field .* Integer64")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("raqqa/unosat.csv", [186, 214, 749, 860, 3325]),
        ("unosat/gaza_2023.csv", [3584, 7303]),
        ("unosat/kobane_2015_shp.zip", [1, 210, 995]),
    ],
)
def test_real_files_in_every_format(tmp_path, name, counts, suffix):
    source = DATA / "damage" / name
    if source.suffix == ".csv":
        frame = pd.read_csv(source, low_memory=False)
        points = geopandas.points_from_xy(frame.pop("longitude"), frame.pop("latitude"), crs=4326)
        frame = geopandas.GeoDataFrame(frame, geometry=points)
    else:
        frame = geopandas.read_file(f"zip://{source}!Kobane_20150122_shp")
    path = tmp_path / f"damage.{suffix}".removesuffix(".zip")
    if suffix == "csv":
        assert destroyed(source) == counts
        frame.assign(x=frame.geometry.x, y=frame.geometry.y).drop(columns="geometry").to_csv(path, index=False, sep=";")
    else:
        frame.to_crs(32637).to_file(path, driver="OpenFileGDB" if "gdb" in suffix else None)
    if suffix.endswith("zip"):
        path = path.with_name(shutil.make_archive(tmp_path / "download", "zip", tmp_path, path.name).rpartition("/")[2])
    assert destroyed(path) == counts


@needs_data
def test_a_grid_of_polygons_is_refused():
    with pytest.raises(EarthtallyError, match="holds polygons, not points"):
        points_in(DATA / "damage/unosat/kyiv_2022_grid_shp.zip")
