"""A matching as rows of matched_pairs."""

import numpy as np
import polars as pl

from .matching import Matching, expand

MAX_LISTED_TIES = 32


def list_pairs(matching: Matching, residuals: np.ndarray, ids: pl.Series, folds: np.ndarray) -> pl.DataFrame:
    """A row per pair, except that a place with very many tied controls gets one row for them all."""
    m = matching
    size = m.pool_size[m.pool]
    ties = np.bincount(m.treated, size, len(residuals)).astype(int)
    listed = np.flatnonzero(ties[m.treated] <= MAX_LISTED_TIES)
    owner, offset = expand(size[listed])
    pair = listed[owner]
    control = m.member[(np.cumsum(m.pool_size) - m.pool_size)[m.pool[pair]] + offset]
    single = {"treated": m.treated[pair], "control": control, "weight": m.weight[pair] / size[pair]}
    single |= {
        "distance": m.distance[pair],
        "control_residual": residuals[control],
        "n_controls": np.ones(len(pair), int),
    }

    crowded, first = np.flatnonzero(ties > MAX_LISTED_TIES), np.full(len(residuals), len(residuals))
    np.minimum.at(first, m.treated, m.pool_first[m.pool])
    means = [
        np.bincount(m.treated, m.weight * v, len(ties))[crowded] for v in (m.distance, m.pool_mean(residuals)[m.pool])
    ]
    summed = {"treated": crowded, "control": first[crowded], "weight": np.ones(len(crowded))}
    summed |= {"distance": means[0], "control_residual": means[1], "n_controls": ties[crowded]}

    rows = pl.concat([pl.DataFrame(single), pl.DataFrame(summed)], how="vertical_relaxed")
    treated = rows["treated"].to_numpy()
    return rows.drop("treated", "control").with_columns(
        treated_id=ids.gather(treated),
        control_id=ids.gather(rows["control"]),
        fold=folds[treated],
        treated_residual=residuals[treated],
    )
