"""Totals and their intervals, on synthetic wars with a known truth."""

import datetime

import numpy as np
import polars as pl
import pytest
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from scipy.special import expit, logit

from earthtally.models.destruction.evidence import _stands_for
from earthtally.models.destruction.people import people_per_share
from earthtally.models.destruction.review import draw_review
from earthtally.models.destruction.totals import Check, Units, totals

SIDE = 64
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE].reshape(2, -1)
CELLS = np.stack([ROWS // side * SIDE + COLUMNS // side for side in (8, 24)])
GROUPS = csr_array(np.vstack([np.ones(SIDE**2), *(np.arange(4)[:, None] == ROWS // 32 * 2 + COLUMNS // 32)]))
DATES = [datetime.date(2020, month, 1) for month in range(1, 8)]
NO_VERDICTS = pl.DataFrame(schema={"patch_id": pl.Int64, "date": pl.Date, "verdict": pl.String})


def field(random, smoothness):
    values = gaussian_filter(random.normal(size=(SIDE, SIDE)), smoothness).ravel()
    return values / values.std()


def war(random, skill=3.0, share=-2.2):
    """The image that first shows each ruin, and a model that errs by patch, by district and by date."""
    is_hit = random.random(SIDE**2) < expit(share + field(random, 4))
    fell = np.where(is_hit, random.choice(6, SIDE**2, p=random.dirichlet([4] * 6)) + 1, 99)
    is_down = np.arange(7)[:, None] >= fell
    evidence = skill * is_down + random.normal(size=SIDE**2) + 0.2 * field(random, 5) + random.normal(0, 0.1, (7, 1))
    chances = np.maximum.accumulate(expit(skill * (evidence - skill / 2) + share))
    chances[0] = np.nan
    return Units(DATES, chances, CELLS, np.ones(SIDE**2, bool)), is_down.astype(float)


def check_of(truth, date, is_known):
    return Check(DATES[date], truth[date] * is_known, is_known, truth[date] * is_known, 1.0 * is_known)


def held(total, truth):
    low, high = total.interval()
    return (low <= GROUPS @ truth) & (GROUPS @ truth <= high)


@pytest.mark.parametrize("skill", [1.5, 3])
def test_a_third_of_the_ground_gives_the_rest(skill):
    random, errors, inside = np.random.default_rng(0), [], []
    for _ in range(200):
        units, truth = war(random, skill)
        is_known = (random.random(SIDE**2) < 0.33)[CELLS[0]]
        (total,) = totals(units, [check_of(truth, 6, is_known)], DATES[6:], GROUPS)
        errors.append(total.estimate[0] / truth[6].sum() - 1)
        inside.append(held(total, truth[6]))
    assert abs(np.mean(errors)) < 0.02 and 0.85 <= np.mean(inside) <= 0.97 and np.mean(inside, 0)[0] >= 0.85


@pytest.mark.parametrize("skill", [1.5, 3])
def test_between_and_after_assessments(skill):
    random, inside = np.random.default_rng(0), []
    for _ in range(100):
        units, truth = war(random, skill)
        found = list(totals(units, [check_of(truth, 4, np.ones(SIDE**2, bool))], DATES[1:], GROUPS))
        assert (np.diff([total.estimate for total in found], axis=0) >= 0).all()
        assert [bool(total.is_known[0]) for total in found] == [False, False, False, True, False, False]
        assert all((np.not_equal(*total.interval()) == ~total.is_known).all() for total in found)
        inside.append([held(total, own) for total, own in zip(found, truth[1:], strict=True)])
    assert np.mean(inside, (0, 2)).min() >= 0.85


def test_with_no_check_there_is_no_count():
    units, _ = war(np.random.default_rng(0))
    assert all(np.isnan([total.estimate, *total.interval()]).all() for total in totals(units, [], DATES[1:], GROUPS))


def test_a_review_that_stops_anywhere_gives_a_count_that_holds():
    """The model is badly calibrated, so only the chances can set it right."""
    random, errors, inside = np.random.default_rng(0), [], []
    for _ in range(200):
        units, truth = war(random, 2.5, -3.5)
        units.chances[:] = expit(logit(units.chances.clip(1e-6, 1 - 1e-6)) * 0.7 + 1)
        panel = pl.DataFrame({"patch_id": np.arange(SIDE**2), "score": units.chances[6]})
        panel = panel.with_columns(date=DATES[6], is_destroyed=False, label=None)
        seen = draw_review(panel, NO_VERDICTS, None).head(int(random.integers(150, 400)))
        seen = seen.with_columns(patch="patch_id", chance=(pl.col("weight") * pl.last("reach")).clip(0, 1))
        weights = np.bincount(seen["patch"], _stands_for(seen, units.chances[6]), SIDE**2)
        found = truth[6] * (weights > 0)
        (total,) = totals(
            units, [Check(DATES[6], found, weights > 0, found, weights, is_sample=True)], DATES[6:], GROUPS
        )
        errors.append(total.estimate[0] / truth[6].sum() - 1)
        inside.append(held(total, truth[6])[0])
    assert abs(np.mean(errors)) < 0.03 and 0.85 <= np.mean(inside) <= 0.96


def test_people_are_shared_among_buildings_and_none_is_lost():
    patches = pl.DataFrame({"grid_column": [0, 1, 2, 10], "grid_row": 0})
    each = people_per_share(patches, np.array([10, 20, 6, 8.0]), np.array([1, 2, 0, 4.0]), 100)
    assert each.tolist() == [12, 12, 0, 2]
