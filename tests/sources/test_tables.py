import datetime
import re

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from earthtally.core.errors import EarthtallyError
from earthtally.sources import table_files
from earthtally.sources.tables import Table

CLEAN = "id,lat,lon,cons,day\n007,0,32.5,1234.5,2017-10-21\n010,1.25,33,2.125,2017-02-03\n"
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": "id;lat;lon;cons;day\n007;0;32,5;1.234,5;21.10.2017\n010;1,25;33;2,125;03.02.2017\n",
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "letter case": CLEAN.replace("id,lat,lon,cons,day", "ID, Latitude ,LONGITUDE,Cons,Day"),
    "empty rows": CLEAN.replace("\n007", "\n\n,,,,\n007") + ",,,,\n\n",
    "spaces and mixed line ends": CLEAN.replace("\n010", "\r\n   \n010"),
    "title": "Survey of 2017\n\n" + CLEAN,
    "padded title": "Survey of 2017,,,,\nExported,today,,,\n,,,,\n" + CLEAN,
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "American dates": CLEAN.replace("2017-10-21", "10/21/2017").replace("2017-02-03", "2/3/2017 12:00:00 AM"),
    "named months": CLEAN.replace("2017-10-21", "21-Oct-17").replace("2017-02-03", '"February 3, 2017"'),
    "compact dates": CLEAN.replace("-", ""),
}


def read(path):
    table = Table.from_file(path)
    cons, day = table.numbers(table.column("cons", "")), table.dates(table.column("day", ""))[0]
    return table.ids(table.column("id", "")).to_list(), table.locations(None, None, "").rows(), list(cons), list(day)


def from_text(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return tmp_path / "t.csv"


DATES = [datetime.date(2017, 10, 21), datetime.date(2017, 2, 3)]
EXPECTED = ["007", "010"], [(32.5, 0), (33, 1.25)], [1234.5, 2.125], DATES


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, form):
    assert read(from_text(tmp_path, SAVED_AS[form])) == EXPECTED


@pytest.mark.parametrize("suffix", ["parquet", "dta", "xlsx", "gpkg", "geojson"])
def test_other_formats(tmp_path, suffix):
    import geopandas

    path = tmp_path / f"t.{suffix}"
    frame = pd.DataFrame({"id": EXPECTED[0], "lat": [0, 1.25], "lon": [32.5, 33], "cons": EXPECTED[2], "day": DATES})
    if suffix == "xlsx":
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
            sheet = book.add_worksheet()
            sheet.write(1, 1, "A title")
            for row, cells in zip((3, 4, 6), [frame.columns, *frame.to_numpy()], strict=True):
                sheet.write_row(row, 1, cells)
    elif suffix == "dta":
        frame.astype({"day": "datetime64[s]"}).to_stata(path, write_index=False, convert_dates={"day": "td"})
    elif suffix == "parquet":
        frame.to_parquet(path)
    else:
        points = geopandas.points_from_xy(frame.pop("lon"), frame.pop("lat"), crs=4326)
        geopandas.GeoDataFrame(frame.astype({"day": str}), geometry=points).to_file(path)
    assert read(path) == EXPECTED


def test_stata_labels_that_repeat_are_read_as_codes(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "other": [0.5, 1]})
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels={"id": {1: "same", 2: "same"}})
    assert Table.from_file(tmp_path / "t.dta").ids("id").to_list() == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2017-10-21", "01/02/2017").replace("2017-02-03", "03/04/2017"), "the day or the month"),
        ('id,lat,lon,cons,day\n1,1,32,"1,234",2017-10-21\n', "decimals or thousands"),
        ("id;lat;lon;cons;day\n1;1;32;2,5;2017-10-21\n2;1;32;2.5;2017-10-21\n", "not a number"),
        (CLEAN.replace("2.125", "lots"), 'data row 2: column "cons" holds "lots"'),
        (CLEAN.replace("2.125", "inf"), "not a number"),
        (CLEAN.replace("1.25", "125"), "not in degrees"),
        (CLEAN.replace("010", ""), "every row needs an id"),
        (CLEAN.replace("cons", "con"), 'no column "cons" (). Did you mean "con"?'),
        (CLEAN.replace("lon", "CONS"), '2 columns named "cons"'),
        (CLEAN + "011,1,2,3,2017-01-01,extra\n" + "012,1,2,3,2017-01-01\n", "011,1,2,3"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_surely_names_its_cause(tmp_path, text, message):
    with pytest.raises(EarthtallyError, match=re.escape(message)):
        read(from_text(tmp_path, text))


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "t.csv").write_bytes(CLEAN.replace("007", "café").encode("cp1252"))
    with pytest.raises(EarthtallyError, match="not UTF-8"):
        read(tmp_path / "t.csv")


def test_only_the_pair_of_zeros_is_a_missing_location(tmp_path):
    table = Table.from_file(from_text(tmp_path, "lat,lon\n0,0\n0,32\n,32\n"))
    assert table.locations(None, None, "").rows() == [(None, None), (32, 0), (None, None)]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(table_files.MAX_TABLE_BYTES + 1)
    with pytest.raises(EarthtallyError, match="the limit for a table is 2 GiB"):
        read(tmp_path / "t.csv")


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_numbers_survive_any_locale(cents, marks):
    spelled = [f"{cent / 100:,.2f}".translate(str.maketrans(".,", marks)) for cent in cents]
    assert Table("t", pl.DataFrame({"x": spelled})).numbers("x").to_list() == [cent / 100 for cent in cents]
