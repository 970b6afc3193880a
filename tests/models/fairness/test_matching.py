import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from support import DATA, needs_data

from earthtally.models.fairness.audit import Design, Group, audit
from earthtally.models.fairness.gaps import corrected_gap, holm
from earthtally.models.fairness.matching import match


def run(covariates, in_group, residuals, lon=None, lat=None, ids=None, **options):
    n, random = len(residuals), np.random.default_rng(0)
    ids = pl.Series([f"{i:05d}" for i in range(n)] if ids is None else ids)
    lon, lat = (random.random(n) if axis is None else axis for axis in (lon, lat))
    named = {f"x{i}": column for i, column in enumerate(np.asarray(covariates, float).T)}
    design = Design(ids, lon, lat, named, [Group("g", "in g", np.asarray(in_group, float))], **options)
    rows = pl.DataFrame({"unit_id": ids, "predicted": np.asarray(residuals, float)})
    pairs, gaps, balance = audit(
        design,
        rows.with_columns(observed=0.0, fold=0, model=pl.lit("m"), outcome=pl.lit("y"), is_ranked=False),
        {"y": False},
    )
    return pairs, gaps.fill_nan(None).row(0, named=True), balance


def assert_agrees_with_r(pairs, gap, reference):
    reference = reference.filter(pl.col("distance.tolerance") < 1e-9)
    plain = reference.filter(BiasAdjust=False).sort("Var.calc")
    assert (pairs.height, pairs["control_id"].n_unique()) == plain.select("n_pairs", "n_controls_used").row(0)
    assert gap["raw_gap"] == pytest.approx(plain["estimate"][0], rel=1e-8)
    assert gap["gap"] == pytest.approx(reference.filter(BiasAdjust=True)["estimate"][0], rel=1e-8)
    assert [gap["abadie_imbens_se"], gap["abadie_imbens_robust_se"]] == pytest.approx(
        plain["ai_se"].to_list(), rel=1e-8
    )


@needs_data
@pytest.mark.parametrize("weight", [1, 2])
def test_lalonde_with_its_ties_agrees_with_r(weight):
    people = pl.read_csv(DATA / "oracles/lalonde.csv", infer_schema_length=None)
    reference = pl.read_csv(DATA / "oracles/lalonde_match_reference.csv").filter(Weight=weight)
    pairs, gap, _ = run(
        people[reference["covariates"][0].split()], people["treat"], people["re78"], mahalanobis=weight == 2
    )
    assert_agrees_with_r(pairs, gap, reference)


@needs_data
@pytest.mark.parametrize("weight", [1, 2])
@pytest.mark.parametrize("group", ["sc_share", "st_share"])
@pytest.mark.parametrize("outcome", ["asset_poverty_rate", "electrification_rate"])
@pytest.mark.parametrize("unit", ["district", "subdistrict"])
def test_india_agrees_with_r(unit, outcome, group, weight):
    table = f"india_{unit}s_2011"
    places = pl.read_csv(DATA / f"audits/{table}.csv").join(
        pl.read_csv(DATA / f"oracles/{table}_residuals.csv"), on=f"{unit}_id"
    )
    pairs, gap, _ = run(
        places["lat", "lon", "asset_poverty_rate", "electrification_rate", "population"],
        places[group] > places[group].median(),
        places[f"residual_{outcome}"],
        ids=places[f"{unit}_id"].cast(str),
        mahalanobis=weight == 2,
    )
    chosen = {"table": table, "group": group, "Weight": weight}
    reference = pl.read_csv(DATA / "oracles/india_match_reference.csv", null_values="NA").filter(
        outcome=outcome, **chosen
    )
    assert_agrees_with_r(pairs, gap, reference)
    assert gap["t_test_p"] == pytest.approx(2 * stats.t.sf(abs(reference["paper_t"][0]), 2 * gap["n_treated"] - 2))
    theirs = pl.read_csv(DATA / "oracles/india_match_pairs.csv").filter(**chosen)
    assert set(pairs["treated_id", "control_id"].rows()) == set(theirs["treated_id", "control_id"].cast(str).rows())


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_pairs_agree_with_brute_force_on_tied_covariates(seed, levels):
    random = np.random.default_rng(seed)
    x, in_group = random.integers(0, levels, (50, 2)) * [1, 10], np.arange(50) < 25
    pairs, gap, _ = run(x, in_group, residuals := random.normal(size=50))
    distances = cdist(x[:25], x[25:], "seuclidean", V=x.var(0, ddof=1))
    tied = np.isclose(distances, distances.min(1, keepdims=True))
    weights = np.zeros((25, 25))
    weights[pairs["treated_id"].cast(int), pairs["control_id"].cast(int) - 25] = pairs["weight"]
    np.testing.assert_allclose(weights, tied / tied.sum(1, keepdims=True))
    assert gap["raw_gap"] == pytest.approx(np.mean(residuals[:25] - weights @ residuals[25:]))


def test_the_jackknife_agrees_with_dropping_pairs_and_refitting():
    from sklearn.linear_model import LinearRegression

    random = np.random.default_rng(0)
    x, in_group, blocks = random.normal(size=(300, 2)), random.random(300) < 0.5, random.integers(0, 12, 300)
    y = x[:, 0] + random.normal(size=300)
    matching = match(x, in_group, np.zeros(300), blocks)
    treated, control = matching.treated, matching.pool_first[matching.pool]

    def estimate(kept):
        t, c = treated[kept], control[kept]
        return np.mean(y[t] - y[c] - (x[t] - x[c]) @ LinearRegression().fit(x[c], y[c]).coef_)

    without = np.array([estimate((blocks[treated] != b) & (blocks[control] != b)) for b in range(12)])
    gap = corrected_gap(matching, y, x, blocks)
    assert (gap.estimate, gap.std_error) == pytest.approx(
        (estimate(slice(None)), np.sqrt(11 / 12 * ((without - without.mean()) ** 2).sum()))
    )
    assert gap.high - gap.estimate == pytest.approx(2.200985 * gap.std_error)


def test_many_ties_make_one_row_for_each_place_and_the_same_gap():
    random = np.random.default_rng(0)
    x, in_group, y = random.integers(0, 2, (4000, 1)), random.random(4000) < 0.5, random.normal(size=4000)
    pairs, gap, _ = run(x, in_group, y)
    assert pairs.height == in_group.sum() and pairs["n_controls"].min() > 900
    means = np.array([y[~in_group & (x[:, 0] == level)].mean() for level in (0, 1)])
    assert gap["raw_gap"] == pytest.approx(np.mean(y[in_group] - means[x[in_group, 0]]))
    assert gap["raw_gap"] == pytest.approx((pairs["treated_residual"] - pairs["control_residual"]).mean())


def test_a_place_is_matched_on_what_it_has():
    x = [[0, 0], [5, np.nan], [0.1, np.nan], [1, 1], [5.1, 90]]
    pairs, gap, _ = run(x, [1, 1, 0, 0, 0], np.arange(5))
    assert sorted(pairs["treated_id", "control_id"].cast(int).rows()) == [(0, 3), (1, 4)]
    assert gap["p_value"] is gap["t_test_p"] is None and "spatial blocks" in gap["reason"]


def test_a_caliper_counts_what_it_drops_and_unlike_groups_are_marked():
    random = np.random.default_rng(0)
    in_group = np.arange(600) < 300
    x, y = random.uniform(0, 1, (600, 1)) + 0.7 * in_group[:, None], random.normal(size=600)
    _, gap, balance = run(x, in_group, y)
    assert not gap["is_comparable"] and "not comparable" in gap["summary"]
    assert balance["overlap"][0] == np.mean(x[in_group] <= x[~in_group].max())
    pairs, gap, _ = run(x, in_group, y, caliper=0.05)
    assert pairs["distance"].max() <= 0.05 and gap["n_dropped"] == 300 - pairs.height > 150


def test_shrunken_predictions_give_a_calibration_gap_and_no_gap():
    random = np.random.default_rng(0)
    in_group = random.random(3000) < 0.5
    truth, ids = random.normal(size=3000) - 0.6 * in_group, pl.Series(np.arange(3000)).cast(str)
    design = Design(ids, *random.random((2, 3000)), {"Y": truth}, [Group("g", "in g", in_group * 1.0)])
    rows = pl.DataFrame({"unit_id": ids, "observed": truth, "predicted": 0.5 * (truth + random.normal(size=3000))})
    rows = rows.with_columns(fold=0, model=pl.lit("m"), outcome=pl.lit("y"), is_ranked=False)
    gap = audit(design, rows, {"y": False})[1].row(0, named=True)
    assert gap["low"] < 0 < gap["high"] and gap["calibration_low"] < 0.3 < gap["calibration_high"]
    assert "could hide a gap of up to" in gap["summary"] and "higher" in gap["calibration_summary"]


def test_holm_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])
