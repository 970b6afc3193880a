import csv
import zipfile

import geopandas
import polars as pl
import pytest
from support import cli, query

from earthtally import connect
from earthtally.core.errors import EarthtallyError
from earthtally.storage.export import export_rows

HOSTILE = "FROM (VALUES ('=1+1', -1.5), ('{=A1}', 2), ('-2+3', 3), ('-12_7', 4), ('é, \"x\"', NULL)) AS t(\"=name\", n)"


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "parquet"])
@pytest.mark.parametrize("sql", ["FROM detections LIMIT 50", "FROM destruction_panel LIMIT 50"])
def test_spatial_files_open_in_the_right_place(demo, tmp_path, suffix, sql):
    file = tmp_path / f"l'été.{suffix}"
    assert export_rows(connect(demo / "lake").sql(sql), file) == 50
    frame = geopandas.read_parquet(file) if suffix == "parquet" else geopandas.read_file(file)
    assert frame.crs.equals("EPSG:4326", ignore_axis_order=True) and list(tmp_path.iterdir()) == [file]
    expected = query(demo, sql)
    assert ((frame.bounds.minx + frame.bounds.maxx) / 2).tolist() == pytest.approx(expected["lon"].to_list(), abs=1e-7)
    assert ((frame.bounds.miny + frame.bounds.maxy) / 2).tolist() == pytest.approx(expected["lat"].to_list(), abs=1e-7)


def test_the_lakes_own_files_are_geoparquet(demo):
    with next((demo / "lake/tables/coverage").glob("valley*")).open("rb") as file:
        frame = geopandas.read_parquet(file)
    assert frame.to_crs(32636).area[0] == pytest.approx(frame["area_m2"][0], rel=0.01)


def test_text_stays_text_in_a_spreadsheet(demo, tmp_path):
    database = connect(demo / "lake")
    export_rows(database.sql(HOSTILE), tmp_path / "t.xlsx")
    assert b"<f" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")
    assert pl.read_excel(tmp_path / "t.xlsx").rows() == [
        (text, n and float(n)) for text, n in database.sql(HOSTILE).fetchall()
    ]
    export_rows(database.sql(HOSTILE), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "{=A1}", "'-2+3", "-12_7", 'é, "x"'] and rows[1][1] == "-1.5"


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "gpkg"])
def test_lists_dates_and_no_rows(demo, tmp_path, suffix):
    for limit in (3, 0):
        assert (
            export_rows(connect(demo / "lake").sql(f"FROM scenes LIMIT {limit}"), tmp_path / f"{limit}.{suffix}")
            == limit
        )


def test_what_cannot_be_exported_leaves_no_file(demo, tmp_path):
    database = connect(demo / "lake")
    for sql, name, message in [
        ("SELECT 1", "a.gpkg", "needs places"),
        ("SELECT 1", "a.doc", "should end in"),
        ("FROM range(2000000)", "a.xlsx", "at most 1,048,575 rows"),
    ]:
        with pytest.raises(EarthtallyError, match=message):
            export_rows(database.sql(sql), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_command_keeps_an_existing_file(demo, tmp_path):
    cli("export", "SELECT 1 AS a", tmp_path / "a.csv", cwd=demo)
    assert "--overwrite" in cli("export", "SELECT 2 AS a", tmp_path / "a.csv", cwd=demo, ok=False).stderr
    assert pl.read_csv(tmp_path / "a.csv").item() == 1
