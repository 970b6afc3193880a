import numpy as np
import polars as pl
import pytest
from support import DATA, needs_data

from earthtally.models.poverty.direct import Membership, direct_estimates
from earthtally.models.poverty.fay_herriot import fay_herriot


def test_direct_estimates_by_hand():
    values, weights = np.array([1.0, 3, 10, 7]), np.array([3.0, 1, 2, 5])
    found = direct_estimates(values, weights, Membership(np.arange(3), np.array([0, 0, 1])), 3)
    np.testing.assert_allclose(found.estimate, [1.5, 10, np.nan])
    np.testing.assert_allclose(found.standard_error, [np.sqrt(4 / 3 * (1.5**2 + 1.5**2)) / 4, np.nan, np.nan])
    assert found.interval()[1, 0] - 1.5 == pytest.approx(6.3138 * np.sqrt(0.75), rel=1e-4)


@pytest.mark.parametrize("clusters", [2, 5, 30])
def test_direct_intervals_hold_however_few_the_clusters(clusters):
    random, count = np.random.default_rng(0), 4000 * clusters
    members = Membership(np.arange(count), np.arange(count) // clusters)
    low, high = direct_estimates(random.normal(size=count), random.uniform(1, 3, count), members, 4000).interval()
    assert 0.875 < np.mean((low < 0) & (high > 0)) < 0.92
    rates = random.binomial(10, random.beta(0.5, 4.5, count)) / 10
    low, high = direct_estimates(rates, random.uniform(1, 3, count), members, 4000).interval_of_rate()
    assert np.mean((low < 0.1) & (high > 0.1)) > 0.87


@needs_data
@pytest.mark.parametrize("variable", ["api00", "low"])
def test_direct_estimates_agree_with_r(variable):
    schools = pl.read_csv(DATA / "areas/apiclus1.csv")
    clusters = schools.group_by("dnum", "cname").agg(pl.mean(variable), pl.sum("pw"))
    reference = pl.read_csv(DATA / "areas/api_reference.csv").filter(
        data="apiclus1", fpc=0, variable=variable, by="cname"
    )
    county = clusters["cname"].replace_strict(reference["domain"], range(reference.height)).to_numpy()
    values, weights = clusters[variable].to_numpy(), clusters["pw"].to_numpy()
    found = direct_estimates(values, weights, Membership(np.arange(len(county)), county), reference.height)
    np.testing.assert_allclose(found.estimate, reference["mean"], atol=1e-9)
    np.testing.assert_allclose(np.nan_to_num(found.standard_error), reference["se"], atol=1e-9)


def test_fay_herriots_errors_hold_with_and_without_a_sample():
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        x, variance = np.column_stack([np.ones(40), random.normal(size=40)]), random.uniform(0.3, 3, 40)
        truth = x @ [1, 2] + random.normal(size=40)
        found = fay_herriot(np.r_[[np.nan] * 10, (truth + random.normal(0, np.sqrt(variance)))[10:]], variance, x)
        held.append(np.abs(found.estimate - truth) < 1.645 * np.sqrt(found.squared_error))
    # With no sample, the formula is blind to the error in the variance itself, as it is in R.
    assert 0.8 < np.mean(held, 0)[:10].mean() < 0.93 and 0.87 < np.mean(held, 0)[10:].mean() < 0.93


@needs_data
def test_fay_herriot_agrees_with_r():
    milk, reference = (pl.read_csv(DATA / f"areas/{name}.csv") for name in ("milk", "milk_reference"))
    found = fay_herriot(milk["yi"].to_numpy(), milk["var"].to_numpy(), np.eye(4)[milk["MajorArea"] - 1])
    assert found.area_variance == pytest.approx(0.01855033, rel=1e-6)
    np.testing.assert_allclose([found.estimate, found.squared_error], reference[:, 1:3].to_numpy().T, rtol=1e-6)

    areas, reference = (pl.read_csv(DATA / f"areas/{name}.csv") for name in ("eusilc", "eusilc_reference"))
    direct = np.where(areas["held_out"], np.nan, areas["Mean"])
    found = fay_herriot(direct, areas["Var_Mean"].to_numpy(), areas.select(pl.lit(1.0), "cash", "self_empl").to_numpy())
    expected = reference.select("fh_held_out", "mse_held_out").to_numpy().T
    np.testing.assert_allclose([found.estimate, found.squared_error], expected, rtol=1e-5)
