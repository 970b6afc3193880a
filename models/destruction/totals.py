"""How much is destroyed on each date: what is known counts as known, and the rest is estimated.

Totals are worked out where something was checked, by an assessment or by verdicts. Between two checks the images
say only when the change came. After the last, they are all that there is, and the interval opens.
"""

import datetime
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .recalibration import Design, recalibrate

FAINT_RISE = 0.05
"""A unit whose chance rises by less than this says little of when it fell, and follows the site."""
STANDING_REACH = 0.85
DOUBT_OF_TIMING = 0.5
DOUBT_OF_GROWTH = 1.0
LEAST_SHARPNESS = 0.1
LEAST_DOUBT = 0.03


@dataclass(frozen=True)
class Units:
    """What is counted: patches, or buildings."""

    dates: list[datetime.date]
    """The baseline, then each image's."""
    chances: np.ndarray
    """Dates × units: of a new ruin by then, as last seen. NaN before it is first seen."""
    cells: np.ndarray
    """The number of each unit's block, and of its region."""
    is_estimated: np.ndarray
    """False for a ruin that is a unit only because it was found."""
    is_count: bool = False
    """Whether a unit may hold several ruins."""

    def chances_on(self, date: datetime.date) -> np.ndarray:
        after = min(bisect_left(self.dates, date), len(self.dates) - 1)
        if date >= self.dates[after]:
            return self.chances[after]
        way = (date - self.dates[after - 1]) / (self.dates[after] - self.dates[after - 1])
        return (1 - way) * np.nan_to_num(self.chances[after - 1]) + way * self.chances[after]


@dataclass(frozen=True)
class Check:
    """What is known of each unit on one date."""

    date: datetime.date
    found: np.ndarray
    """The ruins that it is known to hold."""
    is_known: np.ndarray
    """Whether there are no more."""
    taught: np.ndarray
    """The ruins that its chance should foretell."""
    weights: np.ndarray
    """How many units it stands for in learning that, or 0."""
    is_sample: bool = False
    unmapped: float = 0
    """Ruins that no estimated unit holds, as on no footprint, for each that one does."""
    doubt: float = 0
    """The relative error of `found` itself."""


@dataclass(frozen=True)
class Total:
    """Of each group on one date. NaN where there is no evidence."""

    date: datetime.date
    by_unit: np.ndarray
    found: np.ndarray
    estimate: np.ndarray
    sd: np.ndarray
    most: np.ndarray
    is_known: np.ndarray
    may_be_no_more: bool = False
    """Whether the unknown ground scores no higher than intact ground does. It may well be fields."""

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """90%. What is not known has a gamma distribution, and comes in whole ruins."""
        from scipy.special import gammaincinv

        unknown, variance = (self.estimate - self.found).clip(1e-3), (self.sd**2).clip(1e-6)
        low, high = (gammaincinv(unknown**2 / variance, share) * variance / unknown for share in (0.05, 0.95))
        low = np.minimum((self.found + low * (not self.may_be_no_more)).round(), np.floor(self.estimate + 1e-6))
        high = np.maximum((self.found + high).round(), np.maximum(np.ceil(self.estimate - 1e-6), low + 1))
        high = np.maximum(np.minimum(high, self.most), self.estimate)
        return np.where(self.is_known, self.estimate, low), np.where(self.is_known, self.estimate, high)


@dataclass(frozen=True)
class _Anchor:
    check: Check
    total: Total
    chances: np.ndarray
    coefficients: np.ndarray


def totals(units: Units, checks: Sequence[Check], dates: Sequence[datetime.date], groups: Any) -> Iterator[Total]:
    """For each date. `groups` is a sparse array of groups × units."""
    nothing, zeros = np.zeros(groups.shape[1]), np.zeros(groups.shape[0])
    start = Total(units.dates[0], nothing, zeros, zeros, zeros, zeros, zeros == 0)
    anchors = [_Anchor(Check(start.date, nothing, nothing == 0, nothing, nothing), start, nothing, nothing)]
    anchors += filter(None, (_anchor(units, check, groups) for check in checks))
    last = start
    for date in dates:
        before = [anchor for anchor in anchors if anchor.check.date <= date]
        if len(anchors) == 1:
            total = replace(start, estimate=zeros * np.nan, is_known=zeros != 0)
        elif before[-1].check.date == date:
            total = before[-1].total
        elif len(before) < len(anchors):
            total = _between(before[-1], anchors[len(before)], np.nan_to_num(units.chances_on(date)), groups)
        else:
            total = _beyond(anchors[-1], units, units.chances_on(date), groups)
        # A ruin stays a ruin, though an estimate of it may have been too high.
        is_held = ~total.is_known & (total.estimate < last.estimate)
        last = replace(
            total, date=date, estimate=np.where(is_held, np.minimum(last.estimate, total.most), total.estimate)
        )
        yield last


def _anchor(units: Units, check: Check, groups: Any) -> _Anchor | None:
    """None if there is something to estimate, and nothing to learn that from."""
    chances = units.chances_on(check.date)
    is_seen = np.isfinite(chances) & units.is_estimated
    is_wanted, weights, chances = is_seen & ~check.is_known, check.weights * is_seen, np.nan_to_num(chances)
    design = Design.of_chances(chances, units.is_count)
    by_unit, coefficients, variances = check.found, np.zeros(len(design.prior_sd)), np.zeros(groups.shape[0])
    may_be_no_more = False
    if weights.any():
        fit = recalibrate(design, check.taught, weights, is_wanted, units.cells, groups, check.is_sample)
        coefficients, variances = fit.coefficients, fit.variances * (1 + check.unmapped) ** 2
        more = design.mean(coefficients) * (1 + check.unmapped) - check.taught
        by_unit = check.found + np.where(is_wanted, more.clip(0), 0)
        intact = chances[(weights > 0) & (check.taught == 0)]
        may_be_no_more = not check.is_sample and chances[is_wanted].sum() * len(intact) < intact.sum() * is_wanted.sum()
    elif is_wanted.any():
        return None
    has_evidence, is_open = groups @ (is_seen | check.is_known) > 0, groups @ is_wanted > 0
    found, estimate = groups @ check.found, np.where(has_evidence, groups @ by_unit, np.nan)
    is_known = has_evidence & ~is_open & ((found == 0) | (check.doubt == 0))
    sd = np.sqrt(variances + (check.doubt * estimate) ** 2)
    most = np.where(is_known, estimate, np.inf)
    total = Total(check.date, by_unit, found * (1 - 2 * check.doubt), estimate, sd, most, is_known, may_be_no_more)
    return _Anchor(check, total, chances, coefficients)


def _between(first: _Anchor, second: _Anchor, chances: np.ndarray, groups: Any) -> Total:
    """Chances that many standing units reach too say nothing of timing: they are there from the first calm image."""
    change = second.total.by_unit - first.total.by_unit
    standing = second.chances[(change < 0.5) & (second.chances > 0)]
    start = np.maximum(first.chances, min(0.5, np.quantile(standing, STANDING_REACH)) if len(standing) else 0)
    rise = (second.chances - start).clip(0)
    risen, fell = (chances - start).clip(0, rise), change.clip(0)
    of_site = (fell @ risen + 0.5e-3) / (fell @ rise + 1e-3)
    way = (risen + FAINT_RISE * of_site) / (rise + FAINT_RISE)
    by_unit = first.total.by_unit + change * way
    bluntness = 1 - fell @ (second.chances - first.chances).clip(0) / max(fell.sum(), 1e-9)

    fallen = groups @ fell
    share = (groups @ (fell * way) / fallen.clip(1e-9)).clip(LEAST_DOUBT, 1 - LEAST_DOUBT)
    timing = share * (1 - share) * ((DOUBT_OF_TIMING * bluntness * fallen) ** 2 + bluntness * fallen)
    sd = np.sqrt(((1 - share) * np.nan_to_num(first.total.sd) + share * second.total.sd) ** 2 + timing)
    is_known = first.total.is_known & second.total.is_known & (fallen == 0)
    estimate = np.where(np.isnan(second.total.estimate), np.nan, groups @ by_unit)
    return Total(first.check.date, by_unit, first.total.found, estimate, sd, second.total.most, is_known)


def _beyond(last: _Anchor, units: Units, chances: np.ndarray, groups: Any) -> Total:
    """A blunt model's chances rise little for each new ruin, and also rise for none. Most of it is believed."""
    fallen, is_seen = last.total.by_unit.clip(0, 1), np.isfinite(chances) & units.is_estimated
    if units.is_count:
        fallen = np.where(last.check.is_known, last.check.taught, last.total.by_unit).clip(0, 1)
    means = [last.chances @ (each * is_seen) / max(each @ is_seen, 1e-9) for each in (fallen, 1 - fallen)]
    bluntness = 1 - max(means[0] - means[1], LEAST_SHARPNESS)
    then, now = (
        Design.of_chances(np.nan_to_num(each), units.is_count).mean(last.coefficients)
        for each in (last.chances, chances)
    )
    growth = (now - then).clip(0) * is_seen * (1 + last.check.unmapped) * (1 - bluntness / 3) / (1 - bluntness)
    if not units.is_count:
        growth *= 1 - fallen

    grown = groups @ growth
    sd = np.sqrt(last.total.sd**2 + ((LEAST_DOUBT + DOUBT_OF_GROWTH * bluntness) * grown) ** 2 + bluntness * grown)
    by_unit, most = last.total.by_unit + growth, np.full(len(grown), np.inf)
    return Total(last.check.date, by_unit, last.total.found, last.total.estimate + grown, sd, most, most < 0)
