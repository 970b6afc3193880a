import numpy as np
import polars as pl
import pytest
from audited_places import KINDS, audited, field

from earthtally.models.blocks import spatial_blocks
from earthtally.models.fairness.costs import in_poorest_fifth, share_missed
from earthtally.models.fairness.noise import cluster_errors
from earthtally.models.fairness.predictions import on_one_scale
from earthtally.models.fairness.verdicts import simes


@pytest.mark.parametrize("kind", KINDS[4:])
def test_a_fair_model_is_not_convicted_by_a_noisy_survey_and_a_biased_one_is(kind):
    random = np.random.default_rng(0)
    fair, biased = (pl.concat(audited(600, kind, bias, random) for _ in range(n)) for bias, n in ((0, 50), (0.5, 20)))
    assert fair["is_biased"].mean() <= 0.08 and biased["is_biased"].mean() >= 0.9
    assert biased.select(pl.col("planted").is_between("bias_low", "bias_high")).to_series().mean() >= 0.9
    if kind.startswith("perfect"):
        misleading = fair.filter(pl.col("p_value") < 0.05)
        assert misleading.height > 25 and misleading["summary"].str.contains("disagree.*standard error of 0").all()
        assert fair["noise_to_explain"].median() == pytest.approx(0.6, abs=0.05)


def test_the_interval_of_the_share_missed_holds():
    random, found = np.random.default_rng(0), []
    for _ in range(300):
        places = random.random((1000, 2))
        poverty = random.normal(size=1000) + 0.5 * field(places, 0.1, random)
        predicted = poverty + random.normal(size=1000) + 0.5 * field(places, 0.05, random)
        poor = in_poorest_fifth(poverty) * (random.random(1000) < 0.4)
        found.append(share_missed(poor, in_poorest_fifth(predicted), spatial_blocks(*places.T, 25)))
    truth = np.mean([each.share for each in found])
    assert 0.93 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.99


def test_places_that_tie_share_the_last_of_the_budget():
    assert in_poorest_fifth(np.array([9, 5, 5, 5, 5, 0, 0, 0, 0, 0])).tolist() == [1, *[0.25] * 4, *[0] * 5]


def test_a_clusters_error_by_hand():
    """The households vary by 2 and by 8 about their means, which pool to a variance of 5."""
    households = pl.DataFrame({"cluster_id": list("aabb"), "target": [-1.0, 1, -2, 2], "people": 1.0})
    assert cluster_errors(households)["error"].to_list() == pytest.approx([2.5**0.5] * 2)


def test_the_errors_of_skewed_spending_are_no_smaller_than_the_noise_that_was_planted():
    """A jackknife errs high, here by an eighth. Errors that are too low would convict a fair model."""
    random = np.random.default_rng(0)
    level, own = random.lognormal(0, 0.6, (4000, 1)), random.lognormal(0, 0.8, (4000, 10))
    rows = pl.DataFrame({"cluster_id": np.arange(4000).repeat(10), "target": (level * own).ravel(), "people": 1.0})
    alone = pl.DataFrame({"cluster_id": [-1, -2, -2], "target": [1.0, 0.0, 2.0], "people": 1.0})
    errors = cluster_errors(pl.concat([rows, alone]))["error"].to_numpy()
    assert np.isfinite(errors).all()
    on_logs = np.log1p((errors[:4000] / (level * own).mean(1)) ** 2)
    assert 1 <= on_logs.mean() / np.log(own.mean(1)).var() < 1.2


def test_the_joint_test_by_hand():
    assert simes(np.array([0.03, np.nan, 0.04, 0.5])) == pytest.approx(0.06)


@pytest.mark.parametrize(
    ("scale", "shift", "is_ranked"),
    [(0.3, 2.2, False), (1, 0.5, False), (0.15, -0.7, True), (100, 0, True), (-1, 6, True)],
)
def test_other_units_are_told_from_errors(scale, shift, is_ranked):
    random = np.random.default_rng(0)
    dollars = random.lognormal(1, 0.6, 500)
    predicted = scale * (dollars + random.normal(size=500)) + shift
    rows = on_one_scale(pl.DataFrame({"observed": dollars, "predicted": predicted}))
    assert rows["is_ranked"][0] == is_ranked and rows.select(pl.corr("observed", "predicted")).item() > 0
