import pytest
from support import study_of

from earthtally.core.errors import EarthtallyError
from earthtally.sources.events import read_events


def events_in(folder, *files):
    for number, text in enumerate(files):
        (folder / f"{number}.csv").write_text(text)
    return read_events(study_of(folder, '[sites.x]\ndamage = "d"\nevents = "*.csv"').sites["x"].events)


def acled(*rows):
    header = (
        "EVENT_ID_CNTY,Event Date,time_precision,event_type,sub_event_type,geo_precision,fatalities,latitude,longitude"
    )
    return "\n".join([header, *(f"SYR{number},14 July 2017,{row},36.{number},39" for number, row in rows)])


def test_acleds_precisions_and_event_types(tmp_path):
    rows = {
        "1,Explosions/Remote violence,Air/drone strike,1,5": None,
        "2,Battles,Armed clash,1,99": None,
        "1,Strategic developments,Looting/property destruction,1,0": None,
        "3,Battles,Armed clash,1,5": "dated only roughly",
        "1,Battles,Armed clash,2,5": "placed only roughly",
        "1,Protests,Peaceful protest,1,0": "not a strike",
        "1,Strategic developments,Agreement,1,0": "not a strike",
        "1,Violence against civilians,Abduction/forced disappearance,1,-99": "not a strike",
    }
    found = events_in(tmp_path, acled(*enumerate(rows)))
    assert found["excluded"].to_list() == list(rows.values())
    assert found["deaths"].to_list() == [5, 99, 0, 5, 5, 0, 0, None]


def test_an_event_in_two_downloads_counts_once(tmp_path):
    row = "1,Battles,Armed clash,1,5"
    assert events_in(tmp_path, acled((1, row), (2, row)), acled((2, row), (3, row)))["deaths"].sum() == 15


def test_a_range_of_over_a_week_is_no_strike_on_a_date(tmp_path):
    header = "lat,lon,date_start,date_end\n"
    found = events_in(tmp_path, header + "36,39,2017-06-01,2017-06-07\n36,38,2017-06-01,2017-06-08\n36,37,2017-06-01,")
    assert found["excluded"].to_list() == [None, "dated only roughly", None]
    assert found["date_end"].dt.day().to_list() == [7, 8, 1]
    with pytest.raises(EarthtallyError, match='is before its "date_start"'):
        events_in(tmp_path, header + "36,39,2017-06-07,2017-06-01")
