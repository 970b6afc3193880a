"""Which patches a person should judge, in an order in which every beginning is a sample with known chances.

Each patch draws a number, and they are ordered by that over their weight (Duffield, Lund and Thorup's priority
sampling). The first that a reviewer does not reach fixes the chances of all those before it.
"""

import hashlib

import numpy as np
import polars as pl

PAGE_PATCHES = 400
LEAST_CHANCE = 0.002
WITHOUT_BUILDINGS = 0.02
ALL_REACHED = 1e9


def draw_review(panel: pl.DataFrame, verdicts: pl.DataFrame, is_built: pl.Series | None) -> pl.DataFrame:
    """Of the patches with no label on the last date that shows most of the site. `is_built` lists patch ids."""
    seen = panel.drop_nulls("score").with_columns(n=pl.len().over("date"))
    rows = seen.filter(pl.col("date") == pl.col("date").filter(pl.col("n") >= pl.max("n") / 2).max())
    # With no model, the most changed are taken to hold most of the ruins.
    by_rank = 0.4 * (pl.col("score").rank("min") / pl.len()) ** 8
    chance = pl.when(pl.col("is_destroyed").is_null()).then(by_rank).otherwise("score")
    if is_built is not None:
        chance *= pl.when(pl.col("patch_id").is_in(is_built.implode())).then(1).otherwise(WITHOUT_BUILDINGS)
    least = LEAST_CHANCE * (1 if is_built is None else WITHOUT_BUILDINGS**0.5)
    rows = rows.with_columns(weight=((chance + least) * (1 - chance / 2)).sqrt().round(6))
    judged = verdicts.filter((pl.col("verdict") == "destroyed") | pl.col("date").is_in(rows["date"].head(1).implode()))
    rows = rows.filter(pl.col("label").is_null()).join(judged, on="patch_id", how="anti", maintain_order="left")

    name = hashlib.sha256(rows.select("date", "patch_id", "weight").write_csv().encode()).hexdigest()[:8]
    luck = np.random.default_rng(int(name, 16)).random(rows.height)
    rows = rows.with_columns(priority=luck / rows["weight"].to_numpy()).sort("priority")
    rows = rows.with_columns(reach=pl.col("priority").shift(-1).fill_null(ALL_REACHED), round=pl.lit(f"r{name}"))
    return rows.with_row_index("place", 1).head(PAGE_PATCHES)
