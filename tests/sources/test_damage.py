import datetime
import shutil

import geopandas
import pandas as pd
import polars as pl
import pytest
from support import DATA, needs_data

from earthtally.core.errors import EarthtallyError
from earthtally.sources.damage import read_damage

FIRST, SECOND = datetime.date(2014, 9, 6), datetime.date(2015, 1, 22)


def destroyed(path):
    return read_damage(path, "key").filter(damage="destroyed").group_by("date").len().sort("date")["len"].to_list()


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
    assert sorted(read_damage(path, "key").rows()) == EXPECTED
    shuffled = pl.read_csv(path, infer_schema=False)
    shuffled[:, [5, 3, 0, 2, 4, 1]].write_csv(path)
    assert sorted(read_damage(path, "key").rows()) == EXPECTED


def test_an_undated_class_takes_its_columns_only_date(tmp_path):
    assert read_damage(two_rounds(tmp_path, "SensDt,DmgCls,SensDt_2,DmgCls_2", date=""), "key").rows() == EXPECTED


def test_an_unknown_class_and_an_unpaired_round_are_named(tmp_path):
    with pytest.raises(EarthtallyError, match='"DmgCls" holds "Pulverised"'):
        read_damage(two_rounds(tmp_path, "SensDt,DmgCls,SensDt_2,DmgCls_2", first="Pulverised"), "key")
    with pytest.raises(EarthtallyError, match="each round needs one of each"):
        read_damage(two_rounds(tmp_path, "SensDt,DmgCls,SensDt_2,Mystery"), "key")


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
        read_damage(DATA / "damage/unosat/kyiv_2022_grid_shp.zip", "key")
