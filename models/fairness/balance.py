"""Whether matching made the groups alike."""

import numpy as np
import polars as pl

from .matching import Matching

MAX_DIFFERENCE = 0.25
MIN_OVERLAP = 0.8
MIN_EFFECTIVE_CONTROLS = 10
MIN_MATCHED = 0.5


def balance(matching: Matching, covariates: np.ndarray, names: list[str], in_group: np.ndarray) -> pl.DataFrame:
    use, rows = matching.use(len(covariates)), []
    for name, values in zip(names, covariates.T[: len(names)], strict=True):
        ours, theirs = (values[side & np.isfinite(values)] for side in (in_group, ~in_group))
        apart = values[matching.treated] - values[matching.pool_first][matching.pool]
        weight = matching.weight * np.isfinite(apart)
        row = {"covariate": name, "smd_before": np.nan, "smd_after": np.nan, "overlap": np.nan}
        if len(ours) > 1 and len(theirs) > 1 and weight.any():
            spread = max(np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 2), 1e-12)
            row["smd_before"] = (ours.mean() - theirs.mean()) / spread
            row["smd_after"] = weight @ np.nan_to_num(apart) / weight.sum() / spread
            row["overlap"] = np.mean((ours >= theirs.min()) & (ours <= theirs.max()))
        rows.append(row | {"controls_used": np.count_nonzero(use), "max_reuse": use.max()})
    return pl.DataFrame(rows).fill_nan(None)


def effective_controls(matching: Matching, places: int) -> float:
    use = matching.use(places)
    return float(use.sum() ** 2 / (use**2).sum())


def why_not_comparable(table: pl.DataFrame, controls: float, share_matched: float) -> str | None:
    if share_matched < MIN_MATCHED:
        return f"only {share_matched:.0%} of the group has a match"
    if controls < MIN_EFFECTIVE_CONTROLS:
        return f"the matches amount to only {controls:.1f} controls"
    if table.is_empty():
        return None
    worst = table.sort(pl.col("smd_after").abs(), descending=True, nulls_last=True).row(0, named=True)
    if abs(worst["smd_after"] or 0) > MAX_DIFFERENCE:
        return f"{worst['covariate']} still differs by {abs(worst['smd_after']):.2f} standard deviations after matching"
    worst = table.sort("overlap", nulls_last=True).row(0, named=True)
    if worst["overlap"] is not None and worst["overlap"] < MIN_OVERLAP:
        return f"{1 - worst['overlap']:.0%} of the group lies beyond all other places in {worst['covariate']}"
    return None
