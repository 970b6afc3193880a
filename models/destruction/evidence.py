"""What a site's assessments and verdicts tell of its patches and buildings, on each date that they speak of."""

import datetime
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from .assessments import Assessments, Round
from .labels import label_on
from .totals import Check

DOUBT_OF_UNCOUNTED = 0.15
"""The relative error of a number of buildings that is inferred from verdicts which say only "destroyed"."""


@dataclass(frozen=True)
class Evidence:
    assessed: Assessments
    verdicts: pl.DataFrame
    """With the column `patch`, its index among the patches."""
    dates: list[datetime.date]
    """Of the images after the baseline, if there are any."""

    @cached_property
    def rounds_by_date(self) -> dict[datetime.date, list[Round]]:
        """A round speaks for the images that take its labels, or else for its own day."""
        found: dict[datetime.date, list[Round]] = {date: [] for date in self.verdicts["date"] if date in self.dates}
        reach, baseline = datetime.timedelta(self.assessed.snap_days), self.assessed.baseline
        for each in self.assessed.rounds:
            if baseline and pl.select(baseline.is_described_by(pl.lit(each.first), reach.days)).item():
                continue
            near = [date for date in self.dates if each.first - reach <= date <= each.last + reach]
            for date in near or [each.last] * (each.last < max(self.dates, default=datetime.date.max)):
                found.setdefault(date, []).append(each)
        return dict(sorted(found.items()))

    def of_places(self, places: pl.DataFrame) -> Iterator[Check]:
        """For patches, buildings or ruins, each destroyed or not: lon, lat, and `found_on` where an assessment did."""
        history = self.assessed.history(places)
        for date, rounds in self.rounds_by_date.items():
            label = history.select(label_on(date, self.assessed.snap_days)).to_numpy().ravel().astype(float)
            is_looked_at = np.any([np.zeros(len(label), bool), *(each.holds(places) for each in rounds)], axis=0)
            found = np.nan_to_num(label)
            yield Check(date, found, np.isfinite(label), found, 1.0 * (is_looked_at & np.isfinite(label)))

    def with_verdicts(
        self,
        checks: Iterator[Check],
        patch_of: np.ndarray,
        patch_chances: Callable[[datetime.date], np.ndarray],
        ruins_in: Callable[[pl.DataFrame, datetime.date], tuple[np.ndarray, bool]],
        is_count: bool = False,
    ) -> list[Check]:
        """`ruins_in` gives each unit's ruins, given its patch's verdict, and whether any of them is a guess."""
        found, judged, doubt = [], np.zeros(len(patch_of)), 0.0
        for check in checks:
            said = self.verdicts.filter(pl.col("date") == check.date, pl.col("verdict") != "unsure")
            said = said.with_columns(weight=_stands_for(said, patch_chances(check.date)))
            of_units = pl.DataFrame({"patch": patch_of}).join(said, on="patch", how="left", maintain_order="left")
            is_judged = of_units["verdict"].is_not_null().to_numpy() & ~check.is_known
            if is_judged.any():
                ruins, is_guessed = ruins_in(of_units, check.date)
                judged, doubt = (
                    np.where(is_judged, np.maximum(judged, ruins - check.taught), judged),
                    max(doubt, DOUBT_OF_UNCOUNTED * is_guessed),
                )
                weights = np.where(is_judged, of_units["weight"].fill_null(0).to_numpy(), check.weights)
                check = replace(check, weights=weights, is_sample=True)
            more = np.where(check.is_known, 0, judged)
            is_known = check.is_known | is_judged | ((more >= 1) & (not is_count))
            own_doubt = doubt if more.any() else 0
            found.append(
                replace(check, found=check.found + more, taught=check.taught + more, is_known=is_known, doubt=own_doubt)
            )
        return found


def _stands_for(verdicts: pl.DataFrame, chances: np.ndarray) -> pl.Series:
    """Each round is a sample of what was left. They are weighted by how precise each was bound to be."""
    chance, model = pl.col("chance"), pl.Series(np.nan_to_num(chances[verdicts["patch"].to_numpy()]).clip(0.002, 0.998))
    variance = (pl.col("model") * (1 - pl.col("model")) * (1 - chance) / chance**2).sum().over("round") + 1
    rows = verdicts.with_columns(model=model).with_columns(precision=(1 / variance) * chance.is_not_null())
    share = pl.col("precision") / (pl.col("precision") / pl.len().over("round")).sum()
    return rows.select((share * (1 / chance - 1 + 1e-3)).fill_nan(None)).to_series()
