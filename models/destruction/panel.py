"""From a site's network scores on each date to its panel."""

import datetime
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...core.progress import track
from .labels import dates_with_both_classes, label_on
from .patches import NO_FOLD
from .scores import labelled_rows
from .smoothing import LASTING, REACH_DATES, Neighbourhood, Smoother, TrainingSite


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

    @property
    def folds(self) -> np.ndarray:
        return self.patches["fold"].fill_null(NO_FOLD).to_numpy()


def training_site(site: ScoredSite, snap_days: int) -> TrainingSite:
    """Up to the last date that holds both classes.

    A date with one class teaches only if all of its labels are known. Else they are just those that never changed.
    """
    mixed = dates_with_both_classes(site.patches, site.dates, snap_days)
    rows = site.patches.with_row_index().filter(split="train")
    labels = []
    for date in (date for date in site.dates if mixed and date <= mixed[-1]):
        own = rows.select(label_on(date, snap_days)).to_numpy().ravel().astype(float)
        labels.append(own if date in mixed or np.isfinite(own).all() else own * np.nan)
    weights = 1 / rows["review_chance"].fill_null(1).to_numpy()
    return TrainingSite(
        site.neighbourhood,
        rows["index"].to_numpy(),
        np.array(labels, float).reshape(-1, rows.height),
        rows["fold"].to_numpy(),
        weights,
    )


def smoothed_panel(site: ScoredSite, smoother: Smoother | None, snap_days: int) -> pl.DataFrame:
    """A row for each patch on each date. With no smoother there were no labels, so it only ranks, and flags nothing."""
    if not site.dates:
        return pl.DataFrame()
    around = site.neighbourhood
    scores = smoother.scores(around, site.folds) if smoother else around.highest_so_far(_lasting_change)
    panel = pl.concat(
        site.patches.select(
            "site",
            "patch_id",
            "lon",
            "lat",
            "split",
            "was_destroyed_at_baseline",
            "review_chance",
            date=pl.lit(date),
            label=label_on(date, snap_days),
            cnn_score=site.neighbourhood.scores[index].astype(float).round(7),
            score=own,
            is_provisional=index >= len(site.dates) - REACH_DATES,
        ).fill_nan(None)
        for index, (date, own) in track(
            enumerate(zip(site.dates, scores, strict=True)), "Smoothing dates", len(site.dates)
        )
    )
    return panel.with_columns(
        is_destroyed=pl.col("score") >= smoother.cutoff if smoother else None,
        is_validated=labelled_rows(panel).filter("holds_both")["label"].n_unique() == 2,
    )


def _lasting_change(features: np.ndarray) -> np.ndarray:
    """The change that lasts over the dates around, and that a patch's neighbours share. NaN where unseen."""
    return np.where(np.isnan(features[:, 0]), np.nan, features[:, LASTING].astype(float) @ [0.7, 0.3])


def tested_rows(site: ScoredSite, panel: pl.DataFrame, smoother: Smoother) -> pl.DataFrame:
    """The labelled test rows, each also with the score that it had while its image was the newest."""
    earlier = pl.col("score").shift(REACH_DATES).forward_fill().over("patch_id")
    panel = panel.join(site.patches.select("patch_id", "review_chance"), on="patch_id", maintain_order="left")
    rows = labelled_rows(panel.with_columns(index=pl.int_range(pl.len()).over("date"), settled=earlier))
    frames = [rows.filter(~pl.col("holds_both")).with_columns(score_as_newest=pl.lit(None, pl.Float64))]
    for (date,), own in rows.filter("holds_both").partition_by("date", as_dict=True).items():
        patches, newest, scores = own["index"].to_numpy(), site.dates.index(date), [own["settled"].to_numpy()]
        for back in range(min(REACH_DATES, newest + 1)):
            scores.append(
                smoother.score(site.neighbourhood.features(newest - back, back, patches), site.folds[patches])
            )
        frames.append(own.with_columns(score_as_newest=np.fmax.reduce(scores)))
    return pl.concat(frames)
