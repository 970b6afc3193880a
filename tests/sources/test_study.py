import re

import pytest
from support import REPOSITORY, column_study, needs_data, write_study

from earthtally.core.errors import EarthtallyError
from earthtally.core.paths import Paths
from earthtally.core.sidecars import Parts
from earthtally.study.file import load_study

SURVEY = '[surveys.s]\ntable = "a.csv"\nid = "id"\ntarget = "y"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[survey.s]", 'unknown key "survey". Did you mean "surveys"?'),
        ('[surveys.s]\ntable = "a"\nid = "i"\ntraget = "y"', 'Did you mean "target"?'),
        ('[detectors.d]\ntrain = { images = "a", lables = "b" }', 'Did you mean "labels"?'),
        ('[sites.x]\ndamage = [{ file = "a", aera = "b" }]', 'Did you mean "area"?'),
        ('[surveys]\ntable = "a.csv"', "surveys.table should be a table of keys"),
        ('[surveys.s]\ntable = "a"\nid = "i"', 'surveys.s needs "target"'),
        (SURVEY, "surveys.s needs features"),
        (SURVEY + 'imagery = "lnd"\n[imagery.land]\nfiles = "a"', 'Did you mean "land"?'),
        (SURVEY + 'columns = { a = "x" }\nbox_km = -1', "surveys.s.box_km is -1"),
        ("[detectors.d]", 'either "weights" or "train"'),
        ('[sites.x]\ndamage = "a"\nreviews = "b"', 'has "reviews", but no images'),
        ("[surveys.s", "not valid TOML"),
        ("[imagery.i]\nfiles = “a.tif”", "Use straight quotes"),
        ('[imagery.i]\nfiles = "C:\\Users\\a.tif"', "Write paths with /"),
        ('[imagery.i]\nfiles = { file = "a.nc", varible = "b" }', 'Did you mean "variable"?'),
        ('[sites.x]\ndamage = { file = "a", codes = "ems" }', 'should be "unosat", "xbd", or a table'),
        ('[schedule]\ntimezone = "Mars/Olympus"', "schedule.timezone is not a time zone"),
        ('[schedule]\ncron = "nightly"', "of five fields"),
    ],
)
def test_a_bad_study_gets_one_line_with_the_cause(tmp_path, text, message):
    with pytest.raises(EarthtallyError, match=re.escape(message)) as caught:
        load_study(write_study(tmp_path, text) / "earthtally.toml")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_copied_from_a_web_page_into_notepad(tmp_path, encoding):
    text = '```toml\r\n[imagery.i]\r\nfiles\u00a0=\u00a0"é\u00a0.tif"\r\n```'
    (tmp_path / "s.toml").write_bytes(text.encode(encoding))
    assert load_study(tmp_path / "s.toml").imagery["i"].files.patterns == ("é\u00a0.tif",)


def test_a_files_options_stand_among_its_sections_keys(tmp_path):
    text = SURVEY + 'columns = { a = "x" }\nlocations = { file = "gps.xlsx", sheet = "2019", id = "ea" }'
    locations = load_study(write_study(tmp_path, text) / "earthtally.toml").surveys["s"].locations
    assert (locations.file.patterns, locations.file.choice, locations.id) == (("gps.xlsx",), "2019", ["ea"])


def test_paths_are_relative_to_the_study(tmp_path):
    study = load_study(column_study(tmp_path / "a [b]") / "earthtally.toml")
    assert study.surveys["s"].table.one() == tmp_path / "a [b]" / "survey.csv"


def test_globs_match_any_letter_case_and_never_nothing(tmp_path):
    for name in ("a.tif", "B.TIF", "._a.tif"):
        (tmp_path / name).touch()
    assert Paths(("*.tif",), tmp_path).names() == ["B.TIF", "a.tif"]
    with pytest.raises(EarthtallyError, match=r'No file matches "\*.jp2" \(imagery.x.files\)'):
        Paths(("*.tif", "*.jp2"), tmp_path, "imagery.x.files").names()


def test_sidecars_and_vrt_sources_belong_to_their_file(tmp_path):
    for name in ("a.tif", "a.tif.aux.xml", "a.tfw", "a.geojson", "b.tif"):
        (tmp_path / name).touch()
    (tmp_path / "m.vrt").write_text('<VRTDataset><SourceFilename relativeToVRT="1">a.tif</SourceFilename></VRTDataset>')
    assert Parts(tmp_path).of("m.vrt") == ["m.vrt", "a.tif", "a.tif.aux.xml", "a.tfw"]


@needs_data
def test_the_real_studies_load_and_their_files_exist():
    from earthtally.study.file import walk

    for file in (REPOSITORY.parent / "shared/studies").glob("*.toml"):
        assert all(value.names() for _, _, value in walk(load_study(file)) if isinstance(value, Paths))
