import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score
from support import DATA, needs_data

from earthtally.models.destruction.event_study import event_study, two_way_effects
from earthtally.models.destruction.smoothing import Neighbourhood, TrainingSet, fit_smoother
from earthtally.models.destruction.timeline import timeline

DATES = [datetime.date(2020, 1, 1) + datetime.timedelta(14 * step) for step in range(16)]


def test_features_by_hand():
    rows, columns = np.mgrid[-2:3, -2:3].reshape(2, -1)
    ring = np.maximum(abs(rows), abs(columns))
    now = np.choose(ring, [0.5, 0.2, 0.1])
    scores = np.stack([now * 0 + 0.9, now * 0 + 0.1, now * 0 + 0.3, now, now * np.nan, now * 0 + 0.7]).astype(
        np.float32
    )
    site = Neighbourhood(scores, columns, rows)
    np.testing.assert_allclose(site.features(3)[12], [0.5, 0.2, 0, 0.1, 0, 0.2, 0.1, 0.7, 0, 0.4, 0.325], atol=1e-6)
    np.testing.assert_array_equal(site.features(3, later=0), Neighbourhood(scores[:4], columns, rows).features(3))


@pytest.mark.parametrize("share", [0.008, 0.2])
def test_smoothing_beats_the_network_and_is_calibrated_with_half_recall(share):
    from scipy.ndimage import gaussian_filter

    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:120, :120].reshape(2, -1)
    field = gaussian_filter(random.normal(size=(120, 120)), 1.2).ravel()
    labels = np.concatenate([half > np.quantile(half, 1 - share) for half in (field[rows < 70], field[rows >= 70])]) * 1
    site = Neighbourhood(
        (1 / (1 + np.exp(2 - 1.6 * labels - random.normal(size=(3, len(rows)))))).astype(np.float32), columns, rows
    )
    train = np.flatnonzero(rows < 70)
    smoother = fit_smoother([TrainingSet(site, 1, train, labels[train], columns[train] // 40)])
    score, test = smoother.score(site.features(1)), rows >= 70
    assert (
        average_precision_score(labels[test], score[test])
        > average_precision_score(labels[test], site.scores[1, test]) + 0.15
    )
    assert score[test].mean() == pytest.approx(labels[test].mean(), rel=0.25)
    assert (score[test & (labels == 1)] >= smoother.cutoff).mean() == pytest.approx(0.5, abs=0.2)


def test_the_timeline_does_not_count_false_alarms_as_ruins():
    random, frames = np.random.default_rng(0), []
    for date, share in zip(DATES, (0, 0.1, 0.3), strict=False):
        label = (random.random(6000) < share) * 1
        score = 0.15 + 0.5 * label + random.uniform(-0.1, 0.1, 6000)
        columns = {
            "date": date,
            "label": label,
            "score": score,
            "is_destroyed": score > 0.65,
            "block_id": np.arange(6000) // 60,
        }
        frames.append(pl.DataFrame(columns).with_columns(split=pl.when(pl.col("block_id") < 30).then(pl.lit("test"))))
    panel = pl.concat(frames).with_columns(was_destroyed_at_baseline=False, is_provisional=False, is_validated=True)
    for row, frame in zip(timeline(panel).to_dicts(), frames, strict=True):
        assert row["low"] - 10 <= frame["label"].sum() <= row["high"] + 10 and row["high"] - row["low"] < 120


@needs_data
@pytest.mark.parametrize("spec", ["with_x1", "no_x1"])
def test_the_regression_agrees_with_fixest(spec):
    periods = [period for period in range(1, 11) if period != 5]
    rows = pl.read_csv(DATA / "oracles/base_did.csv")
    rows = rows.with_columns(((pl.col("period") == p) * pl.col("treat")).alias(f"p{p}") for p in periods)
    ours = two_way_effects(rows, "y", ["x1"] * (spec == "with_x1") + [f"p{p}" for p in periods], "id", "period", "id")
    theirs = pl.read_csv(DATA / "oracles/base_did_reference.csv").filter(spec=spec)
    np.testing.assert_allclose(
        ours["estimate", "std_error", "low", "high"], theirs["estimate", "cluster_se", "ci_low", "ci_high"], rtol=1e-8
    )


def test_a_planted_effect_is_recovered_with_flat_leads():
    random = np.random.default_rng(0)
    time, patch = np.mgrid[:16, :600].reshape(2, -1)
    onset = np.where(np.arange(600) < 150, random.integers(2, 15, 600), 99)
    score = random.random(600)[patch] + time / 30 + 0.3 * (time >= onset[patch]) + random.normal(0, 0.05, len(time))
    columns = {"date": pl.Series(DATES).gather(time), "patch_id": patch.astype(str), "block_id": patch % 40}
    panel = pl.DataFrame(columns | {"score": score, "cnn_score": score, "was_destroyed_at_baseline": False})
    days = [DATES[step] - datetime.timedelta(5) for step in onset[:150]]
    events = pl.DataFrame({"patch_id": np.arange(150).astype(str), "date": days}).with_columns(
        excluded=pl.lit(None, str)
    )
    found = event_study(panel, events).filter(outcome="score").sort("event_time")
    assert found["event_time"].to_list() == list(range(-5, 6))
    np.testing.assert_allclose(found["estimate"], [0] * 5 + [0.3] * 6, atol=0.02)

    nothing = event_study(panel, events.with_columns(excluded=pl.lit("placed at a town's centre")))
    assert nothing["estimate"].is_nan().all() and "150 placed at a town's centre" in nothing["reason"][0]
