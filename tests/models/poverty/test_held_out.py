import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from earthtally.core.errors import EarthtallyError
from earthtally.models.poverty import regressors
from earthtally.models.poverty.features import Features
from earthtally.models.poverty.folds import buffered_folds
from earthtally.models.poverty.held_out import explanations, hold_out, predictions
from earthtally.models.poverty.scores import r2
from earthtally.models.poverty.target import Target

MODELS = ["spatial", "gbdt", "ridge", "lasso", "linear"]


def survey(n=80, width=5, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    x = random.poisson(random.uniform(1, 40, (n, width))).astype(float)
    observed = np.exp(0.5 * np.log1p(x[:, 0]) + random.normal(0, noise, n))
    return x, Target(observed, 4.0), buffered_folds(random.uniform(30, 35, n), random.uniform(0, 5, n), 10)


def predict(model, x, target, validation):
    return predictions([str(i) for i in range(len(x))], hold_out(model, x, target, validation), target, validation)


@given(st.floats(-180, 180), st.floats(-70, 70), st.sampled_from([0, 90]))
def test_boxes_overlap_by_distance_on_the_ground(lon, lat, bearing):
    metres = [0, 9_900, -10_100, *range(50_000, 200_000, 25_000)]
    lons, lats, _ = Geod(ellps="WGS84").fwd([lon] * 9, [lat] * 9, [bearing] * 9, metres)
    fold = next(fold for fold in buffered_folds(np.array(lons), np.array(lats), 10).folds if 0 in fold.test)
    assert fold.train.tolist() == list(range(2, 9))


@pytest.mark.parametrize("lat", [0, 60])
@pytest.mark.parametrize("model", MODELS)
def test_overlapping_clusters_that_share_a_random_target_score_near_zero(lat, model):
    random = np.random.default_rng(1)
    twin = np.repeat(np.arange(80), 6)
    lon = 2.0 * twin + random.uniform(0, 9 / 111.3 / np.cos(np.radians(lat)), len(twin))
    x, target = random.normal(size=(80, 12))[twin], Target(random.normal(size=80)[twin])
    held = hold_out(model, x, target, buffered_folds(lon, np.full(len(twin), lat), 10))
    assert r2(target.observed, held.fitted) < 0.05
    if model == "gbdt":
        assert r2(target.observed, hold_out(model, x, target, buffered_folds(lon, 0 * lon, 1e-4)).fitted) > 0.4


@pytest.mark.parametrize("model", MODELS)
def test_a_clusters_own_target_has_no_part_in_its_prediction(model):
    x, target, validation = survey(40)
    changed = Target(target.observed * np.r_[50, np.ones(39)])
    assert (
        predict(model, x, target, validation)["predicted"][0] == predict(model, x, changed, validation)["predicted"][0]
    )


def test_the_linear_shortcuts_agree_with_refitting():
    x, target, _ = survey(50, 8)
    z, y = regressors.Scaler.fit(x)(x), target.fitted_scale
    np.testing.assert_allclose(regressors.fit("linear", x, y).slopes, LinearRegression().fit(z, y).coef_, atol=1e-9)

    errors = [
        ((cross_val_predict(Ridge(a), z, y, cv=LeaveOneOut()) - y) ** 2).sum() for a in regressors.RIDGE_PENALTIES
    ]
    best = Ridge(regressors.RIDGE_PENALTIES[np.argmin(errors)]).fit(z, y)
    np.testing.assert_allclose(regressors.fit("ridge", x, y).slopes, best.coef_, atol=1e-9)

    def aicc(fitted):
        size = np.count_nonzero(fitted.coef_.round(12)) + 2
        return 50 * np.log(np.mean((fitted.predict(z) - y) ** 2)) + 2 * size * 50 / (49 - size)

    path = [Lasso(share * np.abs(z.T @ y).max() / 50, tol=1e-10).fit(z, y) for share in regressors.LASSO_SHARES]
    np.testing.assert_allclose(regressors.fit("lasso", x, y).slopes, min(path, key=aicc).coef_, atol=1e-3)


def test_shared_folds_and_ablations_agree_with_refitting_each_cluster():
    import lightgbm
    import shap

    x, target, _ = survey(100, 3)
    lon = np.arange(100) // 2 * 1.0
    held = hold_out("gbdt", x, target, buffered_folds(lon, 0 * lon, 10), explain=True)
    for cluster in (0, 1, 57):
        others = lon != lon[cluster]
        booster = lightgbm.train(
            regressors.GBDT, lightgbm.Dataset(x[others], target.fitted_scale[others]), regressors.TREES
        )
        assert held.fitted[cluster] == booster.predict(x[[cluster]])
        assert held.ablated[cluster, 0] == booster.predict(x[[cluster]] * [0, 1, 1])
        np.testing.assert_allclose(held.shap[cluster, :3], shap.TreeExplainer(booster).shap_values(x[[cluster]])[0])
    _, ablations = explanations(Features([*map(str, range(100))], ["a, b", "c d", "e"], x), held, target)
    assert ablations.sort("pearson_r2_drop")["feature"][-1] == "a, b"


def test_means_intervals_and_chances_are_calibrated_on_spatial_blocks():
    x, target, validation = survey(1500, noise=0.6)
    rows = predict("gbdt", x, target, validation)
    assert rows["validation"].unique().item() == "spatial_blocks" and rows["n_train"].max() < 1450
    assert rows["predicted"].mean() == pytest.approx(target.observed.mean(), rel=0.03)
    assert 0.88 < rows["observed"].is_between(rows["low"], rows["high"]).mean() < 0.92
    assert rows["prob_below_line"].mean() == pytest.approx((target.observed < 4).mean(), abs=0.02)


def test_an_index_with_negative_values_is_fitted_as_it_is():
    _, _, validation = survey()
    x = np.random.default_rng(0).choice([-1.0, 0, 1], (80, 1))
    np.testing.assert_allclose(
        predict("linear", x, Target(3 * x[:, 0]), validation)["predicted"], 3 * x[:, 0], atol=1e-9
    )


@pytest.mark.parametrize("model", MODELS)
def test_constant_and_missing_features_do_no_harm(model):
    x, target, validation = survey(30)
    x[:, 1], x[::3, 2], x[1:, 3] = 7, np.nan, np.nan
    for features in (x, x[:, 1:2]):
        assert predict(model, features, target, validation)["predicted"].is_finite().all()


def test_boxes_that_all_overlap_are_an_error():
    with pytest.raises(EarthtallyError, match="Lower box_km"):
        buffered_folds(np.linspace(30, 30.01, 30), np.zeros(30), 10)


@pytest.mark.parametrize("odd", [-0.01, -40])
def test_one_negative_value_leaves_a_feature_on_logs(odd):
    x, target, validation = survey(60, 1, noise=0.1)
    x = np.expm1(3 * np.log1p(x))
    clean = r2(target.fitted_scale, hold_out("ridge", x, target, validation).fitted)
    x[x.argmin()] = odd
    assert r2(target.fitted_scale, hold_out("ridge", x, target, validation).fitted) > clean - 0.03 > 0.85


@pytest.mark.parametrize("odd", [0, -0.5, 1e-9])
def test_one_target_near_zero_leaves_the_others_on_logs(odd):
    x, target, validation = survey(60, 1)
    changed = Target(np.where(target.observed == target.observed.min(), odd, target.observed))
    before, after = (predict("ridge", x, each, validation) for each in (target, changed))
    np.testing.assert_allclose(after["predicted"], before["predicted"], rtol=0.05)
    assert after["low"].min() > 0


@pytest.mark.parametrize("share_zero", [0.02, 0.3])
def test_intervals_hold_and_stay_positive_for_an_amount_with_zeros(share_zero):
    x, target, validation = survey(1500, noise=0.6)
    observed = (target.observed - np.quantile(target.observed, share_zero)).clip(0)
    rows = predict("gbdt", x, Target(observed), validation)
    assert rows["low"].min() >= 0 and rows["observed"].is_between(rows["low"], rows["high"]).mean() > 0.88
