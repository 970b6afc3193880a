import pytest
from support import study_of

from earthtally.core.errors import EarthtallyError
from earthtally.sources.points import read_points

STUDY = (
    '[surveys.s]\ntable = "s.csv"\nid = "id"\ntarget = "y"\ncolumns = {{ a = "a" }}\nmap = {{ points = "p.csv", {} }}'
)


def areas_of(folder, keys, *rows):
    (folder / "p.csv").write_text("\n".join(["lon,lat,district,code", *rows]))
    points = read_points(study_of(folder, STUDY.format(keys)).surveys["s"].map, [])
    return [points.areas.names[area] for area in points.rows["area"]]


def test_a_districts_spellings_are_one_area(tmp_path):
    rows = ["7,9,Bassa,1", "7.1,9,BASSA,1", "7.2,9,Bassa,1", "9,9,Bassa,1", ",,Jos,2", "8,9,Jos,2"]
    assert areas_of(tmp_path, 'name = "district"', *rows) == ["Bassa"] * 4 + ["Jos"]


def test_two_districts_with_one_name_stay_two(tmp_path):
    rows = ["7,9,Bassa,1", "7.1,9,Bassa,1", "9,9,Bassa,2", "9.1,9,Bassa,2"]
    with pytest.raises(EarthtallyError, match=r'"Bassa" lie in groups far apart.* Set surveys.s.map.id'):
        areas_of(tmp_path, 'name = "district"', *rows)
    assert areas_of(tmp_path, 'name = "district", id = "code"', *rows) == ["Bassa (1)"] * 2 + ["Bassa (2)"] * 2
