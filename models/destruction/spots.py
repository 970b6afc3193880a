"""Where in a patch the network sees a ruin: the log odds at each of its spots, kept as a signed byte each."""

import numpy as np
import polars as pl
import pyarrow as pa

STEPS_PER_UNIT = 8


def packed(odds: np.ndarray) -> pl.Series:
    """From patches × spots. NULL where unseen."""
    stored = (np.nan_to_num(odds) * STEPS_PER_UNIT).round().clip(-128, 127).astype(np.int8)
    rows = pa.Array.from_buffers(pa.binary(odds.shape[1]), len(odds), [None, pa.py_buffer(stored.tobytes())])
    return pl.Series(rows.cast(pa.binary())).set(pl.Series(np.isnan(odds[:, 0])), None)


def unpacked(rows: pl.Series) -> np.ndarray:
    """Patches × rows × columns, NaN where unseen."""
    seen = rows.drop_nulls()
    side = round(len(seen[0]) ** 0.5) if len(seen) else 1
    odds = np.full((len(rows), side, side), np.nan, np.float32)
    odds[rows.is_not_null().to_numpy()] = (
        np.frombuffer(b"".join(seen), np.int8).reshape(-1, side, side) / STEPS_PER_UNIT
    )
    return odds
