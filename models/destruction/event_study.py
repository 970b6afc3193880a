"""How a patch's score moves around an event in it, beside the patches around it that are not yet struck."""

from typing import NamedTuple

import numpy as np
import polars as pl

REACH = 5
MIN_EVENTS = 10
MIN_BLOCKS = 5
MIN_CONTROLS = 8
DRAWS = 999
NEVER = 10**6
OUTCOMES = ("score", "cnn_score")
ESTIMATES = ["estimate", "std_error", "low", "high", "p_value"]


class _Contrast(NamedTuple):
    """One event at one time."""

    block: int
    effect: float
    """The patch's change, less its controls' mean change."""
    placebos: np.ndarray
    """The same for controls drawn at random, each in the patch's place."""


def _contrasts(
    values: np.ndarray, onsets: np.ndarray, blocks: np.ndarray, usable: np.ndarray
) -> dict[int, list[_Contrast]]:
    """By event time. The controls are the patches of its block that are not yet struck or, if few, all that are not."""
    found: dict[int, list[_Contrast]] = {}
    random, everywhere = np.random.default_rng(0), np.arange(len(blocks))
    for patch in usable:
        since = (np.arange(len(values)) - onsets[patch]).clip(-REACH - 1, REACH)
        since = np.where(np.isfinite(values[:, patch]), since, NEVER)
        reference, *times = np.unique(since[since < NEVER]).tolist()
        in_block = np.flatnonzero(blocks == blocks[patch])
        for time in times:
            dates = np.flatnonzero(since == time), np.flatnonzero(since == reference)
            for candidates in (in_block, everywhere):
                controls = candidates[onsets[candidates] > max(dates[0][-1], onsets[patch])]
                changes = _change(values, np.r_[patch, controls], *dates)
                if len(changes := changes[np.isfinite(changes)]) > MIN_CONTROLS:
                    effects = (changes - changes.mean()) * len(changes) / (len(changes) - 1)
                    placebos = random.choice(effects, DRAWS).astype(np.float32)
                    found.setdefault(time, []).append(_Contrast(int(blocks[patch]), effects[0], placebos))
                    break
    return found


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
    rows = [
        {"outcome": outcome, "event_time": time, "n_events": len(usable), "reason": None} | _pooled(contrasts)
        for outcome, own in values.items()
        for time, contrasts in _contrasts(own, onsets, blocks, usable).items()
        if len({each.block for each in contrasts}) >= MIN_BLOCKS - 2
    ]
    return pl.DataFrame(rows) if rows else _nothing(len(usable), events)


def _pooled(contrasts: list[_Contrast]) -> dict[str, float]:
    """The mean effect, tested by randomisation, which holds however few the events and however skewed the scores.

    Each mean is divided by its own error among blocks, so that the test also holds where struck patches vary more.
    A few events may all be calm, and agree by chance, so no error is less than the placebos' spread.
    """
    effects = np.array([np.r_[each.effect, each.placebos] for each in contrasts])
    block = np.unique([each.block for each in contrasts], return_inverse=True)[1]
    means, of_blocks = effects.mean(0), np.zeros((block.max() + 1, 1 + DRAWS))
    np.add.at(of_blocks, block, (effects - means) / len(effects))
    variances = (of_blocks**2 / (1 - np.bincount(block) / len(block))[:, None]).sum(0)
    errors = np.sqrt(np.maximum(variances, means[1:].var() + 1e-18))
    observed, *placebos = np.abs(means / errors)
    reach = np.quantile(placebos, 0.95) * errors[0]
    p_value = (1 + (np.array(placebos) >= observed * (1 - 1e-6)).sum()) / (1 + DRAWS)
    return dict(zip(ESTIMATES, (means[0], errors[0], means[0] - reach, means[0] + reach, p_value), strict=True))


def _nothing(usable: int, events: pl.DataFrame) -> pl.DataFrame:
    counts = sorted(events["excluded"].drop_nulls().value_counts().rows(), key=lambda row: (-row[1], row[0]))
    left_out = "".join(f"; {count} {reason}" for reason, count in counts)
    reason = (
        f"{MIN_EVENTS} patches in {MIN_BLOCKS} blocks need an event with images before and after it, and the site "
        f"has {usable}. The file has {events.height} events{left_out}."
    )
    blank = dict.fromkeys(ESTIMATES, np.nan) | {"event_time": None, "n_events": usable, "reason": reason}
    return pl.DataFrame([blank | {"outcome": outcome} for outcome in OUTCOMES])
