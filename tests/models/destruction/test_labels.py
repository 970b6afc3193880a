"""Hand-worked cases. Days are counted from the start of 2020."""

import datetime

import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from earthtally.models.destruction.assessments import Assessments, Baseline
from earthtally.models.destruction.labels import SOMEWHERE, dates_with_both_classes, label_on, newest_wins, ruined_spots
from earthtally.models.destruction.patches import NO_FOLD, Lattice, deal_folds
from earthtally.models.destruction.site_patches import label_patches

LATTICE = Lattice("EPSG:32637", 50)
EVERYWHERE = shapely.box(30, 30, 45, 45)


def day(number):
    return datetime.date(2020, 1, 1) + datetime.timedelta(number)


def labelled(columns, points, areas=(EVERYWHERE,), baseline=0, rival=None, counted=("destroyed",), beside=0):
    """A row of patches. Each point is its place along the row, its day, its class and perhaps its release.

    With `beside`, the points are repeated in further rows.
    """
    patches = LATTICE.describe(pl.DataFrame({"grid_column": 10_000 + np.array(columns), "grid_row": -80_000}))
    along, days, damage, release = zip(*((*point, 0)[:4] for point in points), strict=True)
    lon, lat = LATTICE.grid(10_000, -80_000, 1, 1).to_lonlat(np.array(along) + 0.5, np.full(len(along), 0.5))
    rows = pl.DataFrame({"lon": lon, "lat": lat, "date": map(day, days), "damage": damage, "release": release})
    rows = pl.concat([rows, *(rows.with_columns(pl.col("lat") + side * 0.0005) for side in range(1, beside))])
    assessed = Assessments(rows, areas, None, counted, Baseline(day(baseline), rival and day(rival)), 7)
    return label_patches(patches, LATTICE, assessed, "key")


def history(points, rounds=(100, 200, 300), **options):
    """Of one patch. Each round also has a point in the next."""
    return labelled([0, 1], [(0, *point) for point in points] + [(1, when, "none") for when in rounds], **options).head(
        1
    )


def labels(patch, days):
    return "".join({0: "0", 1: "1", None: "?"}[patch.select(label_on(day(when), 7)).item()] for when in days)


DAYS = (50, 100, 107, 108, 192, 193, 250, 307, 308)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([], "00000000?"),
        ([(100, "severe"), (200, "moderate"), (300, "other")], "00000000?"),
        ([(200, "destroyed"), (300, "destroyed")], "000??1111"),
        ([(200, "destroyed")], "000??1111"),
        ([(200, "destroyed"), (300, "none")], "000??1111"),
        ([(100, "destroyed")], "?11111111"),
        ([(100, "severe"), (300, "destroyed")], "000000?11"),
    ],
)
def test_labels_are_carried_back_and_forward(points, expected):
    assert labels(history(points), DAYS) == expected


def test_ground_that_no_release_covers_is_unknown():
    assert labels(history([(200, "destroyed")], areas=[shapely.box(0, 0, 1, 1)]), DAYS) == "?" * 9


def test_a_later_release_that_covers_less_says_nothing_of_the_rest():
    first_only = LATTICE.grid(10_000, -80_000, 1, 1).footprint()
    found = labelled([0, 1], [(0, 100, "none", 0), (0, 200, "none", 1)], areas=[EVERYWHERE, first_only])
    assert found["intact_until"].to_list() == [day(200), day(100)]


@pytest.mark.parametrize(("others", "expected"), [("moderate", "000??"), ("none", "0?0??")])
def test_by_default_only_the_ground_among_the_points_is_assessed(others, expected):
    """Where intact buildings have points too, a stretch with none was not looked at."""
    found = labelled([0, 6, 12, 18, 100], [(0, 100, others), (12, 100, others)], areas=[None], beside=3)
    assert "".join(labels(found[row], [100]) for row in range(5)) == expected


def test_a_round_in_one_town_says_nothing_of_another():
    found = labelled([0, 100], [(0, 100, "severe"), (100, 200, "severe")], areas=[None])
    assert found["intact_until"].to_list() == [day(100), day(200)]


def test_an_old_ruin_does_not_hide_a_new_one_and_is_not_one_itself():
    old = [(column, when, "destroyed") for column in (0, 1) for when in (-50, 100)]
    found = labelled([0, 1], [*old, (1.3, 100, "destroyed")])
    assert found["was_destroyed_at_baseline"].all() and [labels(found[row], [100]) for row in (0, 1)] == ["0", "1"]


def test_severe_damage_counts_if_the_study_says_so():
    assert labels(history([(100, "severe")], counted=["destroyed", "severe"]), [100]) == "1"


def test_close_assessments_are_one_round_and_an_image_between_two_takes_the_nearer():
    assert labels(history([(105, "destroyed")], rounds=(100,)), (90, 100)) == "?1"
    assert labels(history([(110, "destroyed")], rounds=(100,)), (104, 106)) == "01"


def test_the_newer_release_wins_for_the_same_point_and_round():
    old = pl.DataFrame({"lon": [38.0, 38.001], "lat": 36.0, "date": day(100), "damage": "destroyed"})
    new = pl.DataFrame({"lon": 38.000001, "lat": 36.0, "date": [day(102), day(200)], "damage": "severe"})
    for releases in ([old, new], [new, old]):
        assert newest_wins(releases, 7).filter(damage="destroyed")["lon"].to_list() == [38.001]


def test_destruction_just_after_the_baseline_is_not_before_it():
    for baseline, rival, is_old in ((98, 130, True), (95, 100, False), (50, 130, False)):
        assert (
            history([(100, "destroyed")], baseline=baseline, rival=rival)["was_destroyed_at_baseline"].item() == is_old
        )


def test_only_dates_with_both_classes_are_learnt_from():
    patches = pl.concat([history([]), history([(200, "destroyed")])]).with_columns(split=pl.lit("train"))
    assert dates_with_both_classes(patches, map(day, DAYS), 7) == [day(193), day(250), day(307)]


@given(st.integers(30, 300), st.integers(5, 30))
def test_both_sides_of_the_split_get_their_share_of_rare_ruins(units, ruined):
    folds = deal_folds(pl.DataFrame({"unit": [*map(str, range(units))], "is_destroyed": np.arange(units) < ruined}))
    is_test = np.array([folds[str(unit)] == NO_FOLD for unit in range(units)])
    assert abs(is_test.sum() - 0.3 * units) < 1 and abs(is_test[:ruined].sum() - 0.3 * ruined) < 1


def test_ruined_spots_are_the_destroyed_points_known_by_the_date():
    patches = pl.DataFrame(
        {
            "grid_column": [5, 6],
            "grid_row": [-3, -3],
            "intact_until": [None, day(100)],
            "destroyed_by": [day(100), day(200)],
        }
    )
    ruins = pl.DataFrame(
        {"grid_column": [20, 23, 24], "grid_row": [-9, -12, -10], "found_on": [day(100), day(200), day(200)]}
    )
    found = [np.argwhere(ruined_spots(patches, ruins, day(when), 7, 4)).tolist() for when in (50, 95, 150, 200)]
    assert found == [[], [[0, 3, 0]], [[0, 3, 0]], [[0, 0, 3], [0, 3, 0], [1, 2, 0]]]
    assert (ruined_spots(patches, ruins.head(2), day(200), 7, 4)[1] == SOMEWHERE).all()
