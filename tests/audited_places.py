"""Synthetic audits with a known truth. The group clusters in space and is poorer, as real ones are."""

import numpy as np
import polars as pl

from earthtally.models.fairness.audit import Design, Group, audit
from earthtally.models.fairness.noise import cluster_errors

KINDS = (
    "independent",
    "short-range spatial",
    "long-range spatial",
    "shrunk to the mean",
    "perfect model, noisy survey",
    "both noisy",
    "both noisy, error known",
    "both noisy, 10 households",
)


def field(places, reach, random, waves=60):
    """A smooth random surface of unit variance, whose correlation falls off over `reach`."""
    phases = places @ random.normal(0, 1 / reach, (2, waves)) + random.uniform(0, 2 * np.pi, waves)
    return np.sqrt(2 / waves) * np.cos(phases).sum(1)


def audited(count, kind, bias, random):
    """A row of fairness_gaps, and the `planted` shift. Wealth has a deviation of about 1."""
    places, ids = random.random((count, 2)), pl.Series(np.arange(count)).cast(str)
    share = field(places, 0.15, random) + random.normal(size=count)
    in_group = share > np.median(share)
    wealth = 0.5 * field(places, 0.2, random) - 0.6 * in_group + 0.8 * random.normal(size=count)
    observed, errors, own = wealth, {}, random.normal(size=count)
    if "spatial" in kind:
        own = (own + field(places, 0.03 if "short" in kind else 0.15, random)) / np.sqrt(2)
    predicted = {"shrunk": 0.4 * wealth + 0.5 * own, "perfect": wealth, "both": 0.7 * wealth + 0.5 * own}.get(
        kind.split()[0], wealth + own
    )
    if "households" in kind:
        spending = np.exp(0.5 * wealth[:, None] + random.normal(-0.3, np.sqrt(0.6), (count, 10)))
        households = pl.DataFrame(
            {"cluster_id": np.arange(count).repeat(10), "target": spending.ravel(), "people": 1.0}
        )
        observed, errors = spending.mean(1), {"y": cluster_errors(households)["error"].to_numpy()}
        predicted, bias = np.exp(0.5 * predicted), bias / 2
    elif "noisy" in kind:
        observed = wealth + random.normal(0, 0.6, count)
        errors = {"y": np.full(count, 0.6)} if "known" in kind else {}
    covariates = {"x": places[:, 0], "z": places[:, 1], "y": observed, "size": random.normal(size=count)}
    design = Design(ids, *places.T, covariates, [Group("g", "in g", in_group * 1.0)], errors=errors)
    rows = pl.DataFrame({"unit_id": ids, "observed": observed, "predicted": predicted + bias * in_group})
    rows = rows.with_columns(fold=0, model=pl.lit("m"), outcome=pl.lit("y"), is_ranked=False)
    gaps = audit(design, rows, {"y": False})[1]
    return gaps.drop("reason", "group_column").with_columns(planted=pl.lit(bias, pl.Float64))
