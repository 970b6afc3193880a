"""How a patch's score moves around an event in it, beside the patches around it that are not yet struck."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

REACH = 5
MIN_EVENTS = 10
MIN_BLOCKS = 5
MIN_CONTROLS = 8
NEVER = 10**6
OUTCOMES = ("score", "cnn_score")
ESTIMATES = ["estimate", "std_error", "low", "high", "p_value"]


@dataclass(frozen=True)
class _Struck:
    """The patches of a site, each with the index of the first image after its first event, or NEVER."""

    onsets: np.ndarray
    blocks: np.ndarray
    usable: np.ndarray

    def contrasts(self, values: np.ndarray) -> Iterator[tuple[int, int, float, float]]:
        """For each event and event time: the block, the patch's change less its controls', and how those vary."""
        for patch in self.usable:
            block, since = self.blocks[patch], (np.arange(len(values)) - self.onsets[patch]).clip(-REACH - 1, REACH)
            since = np.where(np.isfinite(values[:, patch]), since, NEVER)
            reference, *times = np.unique(since[since < NEVER]).tolist()
            for time in times:
                dates = np.flatnonzero(since == time), np.flatnonzero(since == reference)
                is_control = self.onsets > max(dates[0][-1], self.onsets[patch])
                for candidates in (is_control & (self.blocks == block), is_control):
                    own, *others = _change(values, np.r_[patch, np.flatnonzero(candidates)], *dates)
                    if len(controls := np.array(others)[np.isfinite(others)]) >= MIN_CONTROLS:
                        yield time, int(block), own - controls.mean(), controls.var(ddof=1) * (1 + 1 / len(controls))
                        break


def _change(values: np.ndarray, patches: np.ndarray, later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return values[np.ix_(later, patches)].mean(0) - values[np.ix_(earlier, patches)].mean(0)


def event_study(panel: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Time runs in images, from the first on or after a patch's first event. The last lag holds all later ones too.

    The panel has every patch on every date, and a column block_id. The events need patch_id, date and excluded.
    """
    panel, dates = panel.sort("date", "patch_id"), panel["date"].unique().sort()
    firsts = events.filter(pl.col("excluded").is_null()).group_by("patch_id").agg(event=pl.min("date"))
    firsts = firsts.with_columns(onset=dates.search_sorted(firsts["event"]).cast(pl.Int64))
    patches = panel.head(panel.height // max(1, len(dates))).join(
        firsts, on="patch_id", how="left", maintain_order="left"
    )
    onsets, blocks = patches["onset"].fill_null(NEVER).to_numpy(), patches["block_id"].rank("dense").to_numpy()
    values = {outcome: panel[outcome].to_numpy().reshape(len(dates), patches.height) for outcome in OUTCOMES}

    # An event tells nothing unless its patch is seen both before and after it.
    is_seen, is_after = np.isfinite(values["score"]), np.arange(len(dates))[:, None] >= onsets
    usable = np.flatnonzero((is_seen & is_after).any(0) & (is_seen & ~is_after).any(0))
    if len(usable) < MIN_EVENTS or len(set(blocks[usable])) < MIN_BLOCKS:
        return _nothing(len(usable), events)
    struck, schema = _Struck(onsets, blocks, usable), ["event_time", "block", "effect", "placebo"]
    frames = [
        _pooled(pl.DataFrame(list(struck.contrasts(own)), schema, orient="row")).with_columns(outcome=pl.lit(outcome))
        for outcome, own in values.items()
    ]
    rows = pl.concat(frames).with_columns(n_events=len(usable), reason=None)
    return rows if rows.height else _nothing(len(usable), events)


def _pooled(contrasts: pl.DataFrame) -> pl.DataFrame:
    """The mean effect at each time, with a t interval over blocks.

    A few events may all be calm, and agree by chance. So the variance is at least what calm controls would show.
    """
    from scipy import stats

    effect, count = pl.col("effect"), pl.len()
    contrasts = contrasts.with_columns(off=(effect - effect.mean()).over("event_time") / count.over("event_time"))
    contrasts = contrasts.with_columns(share=(count.over("event_time", "block") / count.over("event_time")))
    # Bell and McCaffrey's correction, for a mean.
    contrasts = contrasts.with_columns(
        of_block=pl.col("off") * pl.sum("off").over("event_time", "block") / (1 - pl.col("share"))
    )
    rows = contrasts.group_by("event_time").agg(
        estimate=effect.mean(),
        blocks=pl.n_unique("block"),
        freedom=count / pl.sum("share") - 1,
        std_error=pl.max_horizontal(pl.sum("of_block"), pl.sum("placebo") / count**2, 1e-18).sqrt(),
    )
    rows = rows.filter(pl.col("blocks") >= MIN_BLOCKS - 2).sort("event_time")
    freedom, estimate, error = (rows[name].to_numpy() for name in ("freedom", "estimate", "std_error"))
    reach = stats.t.ppf(0.975, freedom) * error
    return rows.with_columns(
        low=estimate - reach, high=estimate + reach, p_value=2 * stats.t.sf(np.abs(estimate / error), freedom)
    )


def _nothing(usable: int, events: pl.DataFrame) -> pl.DataFrame:
    counts = sorted(events["excluded"].drop_nulls().value_counts().rows(), key=lambda row: (-row[1], row[0]))
    left_out = "".join(f"; {count} {reason}" for reason, count in counts)
    reason = (
        f"{usable} patches have an event with images before and after it, and {MIN_EVENTS} in {MIN_BLOCKS} blocks "
        f"are needed. The file has {events.height} events{left_out}."
    )
    blank = dict.fromkeys(ESTIMATES, np.nan) | {"event_time": None, "n_events": usable, "reason": reason}
    return pl.DataFrame([blank | {"outcome": outcome} for outcome in OUTCOMES])
