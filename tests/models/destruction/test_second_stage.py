import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, f1_score

from earthtally.models.destruction.event_study import event_study
from earthtally.models.destruction.smoothing import Neighbourhood, TrainingSite, fit_smoother

DATES = [datetime.date(2020, 1, 1) + datetime.timedelta(14 * step) for step in range(16)]


def test_features_by_hand():
    rows, columns = np.mgrid[-2:3, -2:3].reshape(2, -1)
    ring = np.maximum(abs(rows), abs(columns))
    now = np.choose(ring, [0.5, 0.2, 0.1])
    scores = np.stack([now * 0 + 0.9, now * 0 + 0.1, now * 0 + 0.3, now, now * np.nan, now * 0 + 0.7]).astype(
        np.float32
    )
    site = Neighbourhood(scores, columns, rows)
    np.testing.assert_allclose(
        site.features(3)[12, :11], [0.5, 0.2, 0, 0.1, 0, 0.2, 0.1, 0.7, 0, 0.4, 0.325], atol=1e-6
    )
    np.testing.assert_array_equal(site.features(3, later=0), Neighbourhood(scores[:4], columns, rows).features(3))


@pytest.mark.parametrize("share", [0.008, 0.2])
def test_smoothing_beats_the_network_and_is_calibrated_and_never_heals(share):
    from scipy.ndimage import gaussian_filter

    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:120, :120].reshape(2, -1)
    field = gaussian_filter(random.normal(size=(120, 120)), 1.2).ravel()
    labels = np.concatenate([half > np.quantile(half, 1 - share) for half in (field[rows < 70], field[rows >= 70])]) * 1
    site = Neighbourhood(
        (1 / (1 + np.exp(2 - 1.6 * labels - random.normal(size=(3, len(rows)))))).astype(np.float32), columns, rows
    )
    train = np.flatnonzero(rows < 70)
    folds, known = np.where(rows < 70, columns // 40, -1), np.array([labels * np.nan, labels])[:, train]
    training = [TrainingSite(site, train, known, folds[train], np.ones(len(train)))]
    smoother = fit_smoother(training)
    history, test = np.array(list(smoother.scores(site, folds))), rows >= 70
    score = history[1]
    assert (np.diff(history, axis=0) >= 0).all()
    assert (
        average_precision_score(labels[test], score[test])
        > average_precision_score(labels[test], site.scores[1, test]) + 0.15
    )
    assert score[test].mean() == pytest.approx(labels[test].mean(), rel=0.25)
    assert (score[test & (labels == 1)] >= fit_smoother(training, "paper").cutoff).mean() == pytest.approx(0.5, abs=0.2)
    f1s = [f1_score(labels[test], score[test] >= cutoff) for cutoff in (smoother.cutoff, *np.arange(1, 10) / 10)]
    assert f1s[0] > max(f1s) - 0.05


@pytest.mark.parametrize(("events", "is_skewed"), [(10, True), (10, False), (40, True)])
def test_events_with_no_effect_are_found_significant_one_time_in_twenty(events, is_skewed):
    """Events strike the town, whose scores rise and vary more than those of the fields."""
    random, found = np.random.default_rng(0), []
    time, patch = np.mgrid[:10, :1200].reshape(2, -1)
    is_town = patch < 600
    for _ in range(120):
        if is_skewed:
            score = 0.9 * (
                time
                >= np.where(
                    random.random(1200) < np.where(is_town, 0.2, 0.01)[:1200], random.integers(10, size=1200), 99
                )[patch]
            )
        else:
            score = is_town * time / 30 + random.normal(0, 0.02 + 0.1 * is_town)
        columns = {"date": pl.Series(DATES).gather(time), "patch_id": patch, "block_id": patch // 30}
        struck = {
            "patch_id": random.choice(600, events, False),
            "date": pl.Series(DATES).gather(random.integers(2, 9, events)),
        }
        panel = pl.DataFrame(columns | {"score": score, "cnn_score": score})
        found += (
            event_study(panel, pl.DataFrame(struck).with_columns(excluded=None))
            .filter(outcome="score")["p_value"]
            .to_list()
        )
    assert 0.02 < np.mean(np.array(found) < 0.05) < 0.07


def test_a_planted_effect_is_recovered_with_flat_leads():
    random = np.random.default_rng(0)
    time, patch = np.mgrid[:16, :600].reshape(2, -1)
    onset = np.where(np.arange(600) < 150, random.integers(2, 15, 600), 99)
    score = random.random(600)[patch] + time / 30 + 0.3 * (time >= onset[patch]) + random.normal(0, 0.05, len(time))
    columns = {"date": pl.Series(DATES).gather(time), "patch_id": patch.astype(str), "block_id": patch % 40}
    panel = pl.DataFrame(columns | {"score": score, "cnn_score": score})
    days = [DATES[step] - datetime.timedelta(5) for step in onset[:150]]
    events = pl.DataFrame({"patch_id": np.arange(150).astype(str), "date": days}).with_columns(
        excluded=pl.lit(None, str)
    )
    found = event_study(panel, events).filter(outcome="score").sort("event_time")
    assert found["event_time"].to_list() == list(range(-5, 6))
    np.testing.assert_allclose(found["estimate"], [0] * 5 + [0.3] * 6, atol=0.02)

    nothing = event_study(panel, events.with_columns(excluded=pl.lit("placed at a town's centre")))
    assert nothing["estimate"].is_nan().all() and "150 placed at a town's centre" in nothing["reason"][0]
