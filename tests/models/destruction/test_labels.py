"""Hand-worked cases. Days are counted from the start of 2020."""

import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earthtally.models.destruction.labels import (
    dates_with_both_classes,
    destroyed_at_baseline,
    label_on,
    newest_wins,
    patch_history,
    ruined_spots,
)
from earthtally.models.destruction.patches import NO_FOLD, deal_folds


def day(number):
    return datetime.date(2020, 1, 1) + datetime.timedelta(number)


def history(points, rounds=(100, 200, 300), covered=None):
    """Of one patch. Each round also has a point elsewhere."""
    rows = [(0, day(when), damage, 0) for when, damage in points] + [(None, day(when), "none", 0) for when in rounds]
    schema = {"patch": pl.Int64, "date": pl.Date, "damage": pl.String, "release": pl.Int64}
    return patch_history(1, pl.DataFrame(rows, schema, orient="row"), {0: np.array([covered is not False])}, 7)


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
    assert labels(history([(200, "destroyed")], covered=False), DAYS) == "?" * 9


def test_a_later_release_that_covers_less_says_nothing_of_the_rest():
    points = pl.DataFrame({"patch": [0, 0], "date": [day(100), day(200)], "damage": "none", "release": [0, 1]})
    found = patch_history(2, points, {0: np.array([True, True]), 1: np.array([True, False])}, 7)
    assert found["intact_until"].to_list() == [day(200), day(100)]


def test_close_assessments_are_one_round_and_an_image_between_two_takes_the_nearer():
    assert labels(history([(105, "destroyed")], rounds=(100,)), (90, 100)) == "?1"
    assert labels(history([(110, "destroyed")], rounds=(100,)), (104, 106)) == "01"


def test_the_newer_release_wins_for_the_same_point_and_round():
    old = pl.DataFrame({"lon": [38.0, 38.001], "lat": 36.0, "date": day(100), "damage": "destroyed"})
    new = pl.DataFrame({"lon": 38.000001, "lat": 36.0, "date": [day(102), day(200)], "damage": "severe"})
    for releases in ([old, new], [new, old]):
        assert newest_wins(releases, 7).filter(damage="destroyed")["lon"].to_list() == [38.001]


def test_destruction_just_after_the_baseline_is_not_before_it():
    patch = history([(100, "destroyed")])
    assert patch.select(destroyed_at_baseline(day(98), day(130), 7)).item()
    assert not patch.select(destroyed_at_baseline(day(95), day(100), 7)).item()
    assert not patch.select(destroyed_at_baseline(day(50), day(130), 7)).item()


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
    rows = [
        (20, -9, 104, "destroyed"),
        (23, -12, 200, "destroyed"),
        (21, -11, 100, "severe"),
        (24, -10, 200, "destroyed"),
    ]
    points = pl.DataFrame(
        [(x, y, day(when), damage) for x, y, when, damage in rows],
        ["grid_column", "grid_row", "date", "damage"],
        orient="row",
    )
    found = [np.argwhere(ruined_spots(patches, points, day(when), 7, 4)).tolist() for when in (50, 95, 150, 200)]
    assert found == [[], [[0, 3, 0]], [[0, 3, 0]], [[0, 0, 3], [0, 3, 0], [1, 2, 0]]]
