import numpy as np
import polars as pl
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from earthtally.models.blocks import spatial_blocks
from earthtally.models.poverty.covariance import Covariance, Likelihood, Locations, Pairs, RandomFields
from earthtally.models.poverty.folds import buffered_folds
from earthtally.models.poverty.held_out import hold_out, predictions
from earthtally.models.poverty.kriging import krige
from earthtally.models.poverty.scores import r2, r2_interval, score_predictions
from earthtally.models.poverty.target import Target

COVARIANCE = Covariance(regional=0.6, local=0.2, area=0.1, nugget=0.3, regional_km=60, local_km=5)


def scattered(count, degrees, seed=0, lon=30):
    random = np.random.default_rng(seed)
    east, north = random.uniform(0, degrees, (2, count))
    return Locations.at(
        (lon + east + 180) % 360 - 180, north, (east * 4 // degrees * 4 + north * 4 // degrees).astype(int)
    )


@pytest.mark.parametrize("lon", [30, 179.8])
def test_kriging_agrees_with_scikit_learn(lon):
    known, wanted, values = (
        scattered(40, 0.4, 0, lon),
        scattered(300, 0.4, 1, lon),
        np.random.default_rng(0).normal(size=40),
    )
    covariance = Covariance(0.6, 0.2, 0, 0.3, 60, 5)
    peer = GaussianProcessRegressor(0.6 * Matern(60, nu=0.5) + 0.2 * Matern(5, nu=0.5), alpha=0.3, optimizer=None)
    mean, spread = peer.fit(known.points, values).predict(wanted.points, return_std=True)
    ours = krige(covariance, known, wanted)
    np.testing.assert_allclose([ours.weights @ values, ours.variance], [mean, spread**2], atol=1e-6)
    left_out = krige(covariance, known, known, leave_out_self=True).weights @ values
    assert left_out[0] == pytest.approx(peer.fit(known.points[1:], values[1:]).predict(known.points[:1])[0], abs=1e-6)


def test_random_fields_have_their_covariance():
    places = scattered(30, 0.8)
    drawn = RandomFields(COVARIANCE, 16, 8000, np.random.default_rng(0)).at(places)
    np.testing.assert_allclose(np.cov(drawn), COVARIANCE.between(Pairs.of(places, places)), atol=0.06)


def test_a_planted_covariance_is_found():
    places, random = scattered(1200, 6), np.random.default_rng(0)
    values = np.linalg.cholesky(COVARIANCE.among(Pairs.of(places, places), places.noise)) @ random.normal(size=1200)
    x = random.normal(size=1200)
    likelihood = Likelihood(places, np.column_stack([np.ones(1200), x]), values + 0.4 * x)
    found = likelihood.best_covariance(5)
    assert (found.regional, found.regional_km) == pytest.approx((0.6, 60), rel=0.4)
    assert found.local + found.nugget == pytest.approx(0.5, rel=0.15)
    assert likelihood.coefficients(found)[0][1] == pytest.approx(0.4, abs=0.06)


def test_chances_and_intervals_hold_in_each_region_where_the_trees_do_not():
    places, random = scattered(900, 8), np.random.default_rng(1)
    x, is_north = random.normal(size=(900, 2)), places.lat > 4
    observed = np.exp(0.3 * x[:, 0] - 0.4 * np.tanh(places.lat - 4) + random.normal(0, np.where(is_north, 0.2, 0.35)))
    target, validation = Target(observed, 1.0), buffered_folds(places.lon, places.lat, 10)

    def by_half(model):
        rows = predictions([*map(str, range(900))], hold_out(model, x, target, validation), target, validation)
        return rows.group_by(north=pl.Series(is_north)).agg(
            held=pl.col("observed").is_between("low", "high").mean(),
            miss=(pl.col("prob_below_line") - (pl.col("observed") < 1)).mean().abs(),
        )

    spatial = by_half("spatial")
    assert spatial["held"].is_between(0.86, 0.94).all() and spatial["miss"].max() < 0.03
    assert by_half("ridge")["miss"].min() > 0.2


def test_no_target_within_the_buffer_has_a_part_in_a_prediction():
    places, random = scattered(120, 1), np.random.default_rng(0)
    x, y, validation = random.normal(size=(120, 3)), random.normal(size=120), buffered_folds(places.lon, places.lat, 10)
    fold = min(validation.folds, key=lambda fold: len(fold.train))
    changed = np.where(np.isin(np.arange(120), fold.train), y, y + 9)
    before, after = (hold_out("spatial", x, Target(each), validation) for each in (y, changed))
    assert len(fold.train) < 115 and (before.fitted[fold.test] == after.fitted[fold.test]).all()


@pytest.mark.parametrize("model", ["spatial", "gbdt", "ridge", "lasso", "linear"])
def test_a_useless_feature_scores_as_useless(model):
    places, target = scattered(200, 8), Target(np.exp(np.random.default_rng(3).normal(0, 0.5, 200)))
    validation = buffered_folds(places.lon, places.lat, 10)
    rows = predictions(
        [*map(str, range(200))], hold_out(model, np.zeros((200, 1)), target, validation), target, validation
    )
    scores = score_predictions(rows.with_columns(feature_set=0, model=0)).row(0, named=True)
    assert scores["pearson_r2"] < 0.02 and scores["pearson_r2_log"] < 0.02 and scores["r2"] < 0.02
    assert abs(scores["spearman"]) < (0.2 if model == "spatial" else 1e-9)


def test_a_held_out_country_trains_nothing_of_its_own():
    places = scattered(90, 5)
    country = spatial_blocks(places.lon, places.lat, 3)
    validation = buffered_folds(places.lon, places.lat, 10, groups=country)
    assert validation.name == "held_out_groups" and len(validation.batches()) == 3
    for batch in validation.batches():
        assert (
            len(set(country[batch.folds[0].test])) == 1 and country[batch.folds[0].test[0]] not in country[batch.train]
        )


@pytest.mark.parametrize(("count", "skew", "least"), [(60, 0, 0.87), (300, 0, 0.87), (300, 0.6, 0.86)])
def test_the_interval_of_r2_holds(count, skew, least):
    random = np.random.default_rng(0)

    def sample(size):
        signal, noise = random.normal(0, 0.7, (2, size))
        return (
            (np.exp(skew * (signal + noise)), np.exp(skew * signal + skew**2 / 4)) if skew else (signal + noise, signal)
        )

    truth = r2(*sample(2_000_000))
    held = [low < truth < high for low, high in (r2_interval(*sample(count)) for _ in range(400))]
    assert least <= np.mean(held) <= 0.94
