"""From a site's network scores on each date to its panel."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...core.progress import track
from .labels import dates_with_both_classes, label_on, training_labels
from .scores import labelled_rows
from .smoothing import REACH_DATES, Neighbourhood, Smoother, TrainingSet


@dataclass(frozen=True)
class ScoredSite:
    patches: pl.DataFrame
    dates: list[datetime.date]
    neighbourhood: Neighbourhood

    @classmethod
    def of(cls, patches: pl.DataFrame, dates: list[datetime.date], scores: np.ndarray) -> "ScoredSite":
        """The scores run through the patches in their order, one date after another."""
        by_date = scores.astype(np.float32).reshape(len(dates), patches.height)
        columns, rows = patches["grid_column"].to_numpy(), patches["grid_row"].to_numpy()
        return cls(patches, dates, Neighbourhood(by_date, columns, rows))


def training_sets(site: ScoredSite, snap_days: int) -> Iterator[TrainingSet]:
    for date in dates_with_both_classes(site.patches, site.dates, snap_days):
        known = training_labels(site.patches, date, snap_days).select("index", "label", "fold").to_numpy().T
        yield TrainingSet(site.neighbourhood, site.dates.index(date), *known)


def smoothed_panel(site: ScoredSite, smoother: Smoother, snap_days: int) -> pl.DataFrame:
    """A row for each patch on each date."""
    if not site.dates:
        return pl.DataFrame()
    panel = pl.concat(
        site.patches.select(
            "site",
            "patch_id",
            "lon",
            "lat",
            "split",
            "was_destroyed_at_baseline",
            date=pl.lit(date),
            label=label_on(date, snap_days),
            cnn_score=site.neighbourhood.scores[index].astype(float).round(7),
            score=smoother.score(site.neighbourhood.features(index)),
            is_provisional=index >= len(site.dates) - REACH_DATES,
        ).fill_nan(None)
        for index, date in track(enumerate(site.dates), "Smoothing dates", len(site.dates))
    )
    return panel.with_columns(
        is_destroyed=pl.when(~pl.col("was_destroyed_at_baseline")).then(pl.col("score") >= smoother.cutoff),
        is_validated=labelled_rows(panel).filter("holds_both")["label"].n_unique() == 2,
    )


def tested_rows(site: ScoredSite, panel: pl.DataFrame, smoother: Smoother) -> pl.DataFrame:
    """The labelled test rows, each also with the score that it had while its image was the newest."""
    rows = labelled_rows(panel.with_columns(index=pl.int_range(pl.len()).over("date")))
    frames = [rows.filter(~pl.col("holds_both")).with_columns(score_as_newest=pl.lit(None, pl.Float64))]
    for (date,), own in rows.filter("holds_both").partition_by("date", as_dict=True).items():
        features = site.neighbourhood.features(site.dates.index(date), later=0, patches=own["index"].to_numpy())
        frames.append(own.with_columns(score_as_newest=smoother.score(features)))
    return pl.concat(frames)
