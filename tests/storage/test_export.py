import csv
import zipfile

import duckdb
import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rasterio
import shapely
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


def test_stata_gets_every_kind_of_column_under_a_name_that_it_takes(tmp_path):
    sql = """
        SELECT 'Ségou' AS "area name", 2 AS "area.name", true AS "if", 1.5 AS "2020", DATE '2020-01-02' AS day,
            9007199254740993 AS long_id, [1] AS list, repeat('x', 3000) AS text
        UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
    """
    assert export_rows(duckdb.sql(sql), tmp_path / "a.dta") == 2
    first, second = pd.read_stata(tmp_path / "a.dta").to_dict("records")
    assert first == {
        **{"area_name": "Ségou", "area_name_2": 2, "v_if": 1, "v_2020": 1.5, "day": pd.Timestamp("2020-01-02")},
        **{"long_id": "9007199254740993", "list": "[1]", "text": "x" * 3000},
    }
    assert all(value == "" or pd.isna(value) for value in second.values())


def test_a_geotiff_crosses_the_antimeridian_and_refuses_two_rows_on_one_outline(tmp_path):
    rows = pl.DataFrame({"geometry": list(shapely.to_wkb(shapely.box([179, -180], 0, [180, -179], 1))), "n": [1, None]})
    export_rows(duckdb.from_arrow(rows), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.bounds == pytest.approx((179, 0, 181, 1))
        np.testing.assert_array_equal(list(raster.sample([(179.5, 0.5), (180.5, 0.5)])), [[1], [np.nan]])
    with pytest.raises(EarthtallyError, match="several have the same outline"):
        export_rows(duckdb.from_arrow(pl.concat([rows, rows])), tmp_path / "b.tif")
