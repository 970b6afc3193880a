import datetime
import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from support import paths_to

from earthtally.core.errors import EarthtallyError
from earthtally.core.paths import Paths
from earthtally.sources import archives
from earthtally.sources.layout import Wanted, named
from earthtally.sources.table_files import Contents
from earthtally.sources.tables import Table, place_columns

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
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "a source": CLEAN + "\nSource: the 2017 survey, wave 2\n",
    "a padded note and a total": CLEAN + "Total,1.25,65.5,1236.625,\n,,,,\nFigures are provisional,,,,\n",
    "units": CLEAN.replace("\n007", "\n,deg,deg,USD,\n007"),
    "no units": CLEAN.replace("\n007", "\n,-,-,-,\n007"),
    "HXL tags": CLEAN.replace("\n007", "\n#loc+code,#geo+lat,#geo+lon,#value,#date\n007"),
    "group names above": "Place,Place,Place,Welfare,Visit\n" + CLEAN,
    "a code fence": f"```csv\n{CLEAN}```\n",
    "separators after the rows only": CLEAN.replace("-21\n", "-21,\n").replace("-03\n", "-03,\n"),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
    "full-width digits": CLEAN.replace("2.125", "２.１２５"),
    "a stray decimal comma in another column": CLEAN.replace("day", "day,note")
    .replace("21", '21,"1,5"')
    .replace("03", "03,"),
}


WANTED = Wanted([named("id"), named("cons"), named("day"), *place_columns(None, None)], named("con"))


def table_in(path, wanted=WANTED, **options):
    return Table.read(paths_to(path, **options), wanted)


def read(path, **options):
    table = table_in(path, **options)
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
    assert table_in(tmp_path / "t.dta").ids("id").to_list() == ["1", "2"]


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
        (CLEAN + "011,1.2345,2\n", 'the row "011,1.…,2" has another number of cells'),
        (CLEAN.replace("2017-10-21", '"2017-10-21'), "line 2: a cell opens a quote"),
        (CLEAN.replace("007", "1.02E+16"), "an id that a spreadsheet has rounded"),
        ("\0" * 200, "is not a text file"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_surely_names_its_cause(tmp_path, text, message):
    with pytest.raises(EarthtallyError, match=re.escape(message)):
        read(from_text(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_the_encodings_that_spreadsheets_save(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes(CLEAN.replace("007", "Ségou’s").encode(encoding))
    assert read(tmp_path / "t.csv")[0] == ["Ségou’s", "010"]


@pytest.mark.parametrize("packing", ["csv.gz", "csv.bz2", "dta.gz", "zip"])
def test_packed_files(tmp_path, packing):
    frame = pd.read_csv(from_text(tmp_path, CLEAN), dtype={"id": str})
    path = tmp_path / f"t.{packing}"
    if packing == "zip":
        frame.to_stata(tmp_path / "T.DTA", write_index=False)
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(tmp_path / "T.DTA", "XXHR7A/T.DTA")
            for name in ("T.DO", "readme.txt", "__MACOSX/XXHR7A/._T.DTA"):
                archive.writestr(name, "label variable id")
    else:
        frame.to_stata(path, write_index=False) if "dta" in packing else frame.to_csv(path, index=False)
    assert read(path) == EXPECTED
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(EarthtallyError, match=re.escape(path.name)):
        read(path)


@pytest.mark.parametrize("suffix", ["csv", "dta", "sav", "parquet", "xlsx"])
def test_of_thousands_of_columns_only_the_wanted_are_read(tmp_path, suffix):
    path, clean = tmp_path / f"t.{suffix}", pd.read_csv(from_text(tmp_path, CLEAN), dtype={"id": str})
    frame = pd.concat([pd.DataFrame(np.ones((2, 2100)), columns=[f"v{n}" for n in range(2100)]), clean], axis=1)
    writers = {"csv": pl.DataFrame.write_csv, "parquet": pl.DataFrame.write_parquet, "xlsx": pl.DataFrame.write_excel}
    if suffix in writers:
        writers[suffix](pl.from_pandas(frame), path)
    else:
        getattr(pyreadstat, f"write_{suffix}")(frame, path)
    assert read(path) == EXPECTED and table_in(path).cells.shape == (2, 6)
    assert table_in(path, Wanted([named("id")], named("v*"))).cells.shape == (2, 2101)
    with pytest.raises(EarthtallyError, match='Did you mean "v1999"'):
        table_in(path).column("vv1999", "")


def test_the_sheet_is_the_one_with_the_columns_and_two_such_are_a_choice(tmp_path):
    rows = pl.read_csv(from_text(tmp_path, CLEAN), infer_schema=False)

    def save(**sheets):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            book.add_worksheet("Empty")
            for name, frame in sheets.items():
                frame.write_excel(book, name)
        return tmp_path / "t.xlsx"

    assert read(save(Notes=pl.DataFrame({"id": ["The cluster"]}), Data=rows)) == EXPECTED
    both = save(Wave1=rows.with_columns(cons=1), Wave2=rows)
    with pytest.raises(
        EarthtallyError, match=re.escape('Wave1, Wave2. Choose one with key = { file = "t.xlsx", sheet =')
    ):
        read(both)
    assert read(both, choice="wave2") == EXPECTED
    with pytest.raises(EarthtallyError, match='no sheet "Wave3"'):
        read(both, choice="Wave3")


def test_stata_text_that_is_not_utf8_and_labels_for_no_answer(tmp_path):
    frame = pd.DataFrame({"id": ["SXgou", "Kayes", "Gao"], "cons": [1, 2, 7]})
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, version=118, value_labels={"cons": {7: "Don't know"}})
    path.write_bytes(path.read_bytes().replace(b"SXgou", b"S\xe9gou"))
    assert table_in(path).cells.rows() == [("Ségou", "1"), ("Kayes", "2"), ("Gao", None)]
    frame.assign(id=["Ségou", "كييف", "Gao"]).to_stata(path, write_index=False, version=118)
    assert table_in(path).ids("id").to_list() == ["Ségou", "كييف", "Gao"]


def test_ids_are_the_same_as_doubles_and_as_digits(tmp_path):
    pd.DataFrame({"id": [10203040506070002.0, 7.0]}).to_stata(tmp_path / "t.dta", write_index=False)
    assert table_in(tmp_path / "t.dta").ids("id").to_list() == ["10203040506070002", "7"]
    assert table_in(from_text(tmp_path, "id,x\n1.0,1\n2.0,1\n")).ids("id").to_list() == ["1", "2"]
    assert table_in(from_text(tmp_path, "id,x\n1.0,1\n1.1,1\n")).ids("id").to_list() == ["1.0", "1.1"]


@pytest.mark.parametrize(
    "fix", ["0,0,", "6.66e-16,6.66e-16,", "0.03,-0.02,", "-999,-999,", "9999,9999,", ",32,", "1,33,MIS"]
)
def test_a_missing_fix_is_no_location(tmp_path, fix):
    path = from_text(tmp_path, f"lat,lon,SOURCE\n{fix}\n0,32,GPS\n1,33,GPS\n")
    assert table_in(path, Wanted()).locations(None, None, "").rows() == [(None, None), (32, 0), (33, 1)]


def test_a_longitude_of_minus_99_is_one_in_mexico(tmp_path):
    path = from_text(tmp_path, "lat,lon\n19,-99\n19.5,-98.5\n20,-97.25\n")
    assert table_in(path).locations(None, None, "")["lon"].to_list() == [-99, -98.5, -97.25]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(archives.MAX_TABLE_BYTES + 1)
    with pytest.raises(EarthtallyError, match="the limit for a table is 2 GiB"):
        read(tmp_path / "t.csv")


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_numbers_survive_any_locale(cents, marks):
    spelled = [f"{cent / 100:,.2f}".translate(str.maketrans(".,", marks)) for cent in cents]
    assert Table("t", Contents.of(pl.DataFrame({"x": spelled})), Paths(())).numbers("x").to_list() == [
        cent / 100 for cent in cents
    ]
