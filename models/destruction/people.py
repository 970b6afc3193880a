"""How many people lived in each building."""

import numpy as np
import polars as pl

POOL_M = 200
"""Population rasters do not know single houses, so people are shared out within squares about this wide."""
HOME_M2 = (20, 300)
FULL_PATCH = 0.9


def people_per_share(patches: pl.DataFrame, people: np.ndarray, shares: np.ndarray, patch_m: float) -> np.ndarray:
    """For each patch, the people for each unit of its `shares`. Those in a square with none go to the nearest."""
    from scipy.spatial import KDTree

    squares = patches.select(pl.col("grid_column", "grid_row") // max(1, round(POOL_M / patch_m))).to_numpy()
    squares, square = np.unique(squares, axis=0, return_inverse=True)
    built = np.bincount(square, shares)
    if not (has_homes := np.flatnonzero(built > 0)).size or np.isnan(people).all():
        return np.full(len(people), np.nan)
    home = has_homes[KDTree(squares[has_homes]).query(squares)[1]]
    return (np.bincount(home[square], np.nan_to_num(people), len(squares)) / np.where(built > 0, built, np.inf))[square]


def share_of_home(area_m2: pl.Expr) -> pl.Expr:
    """By its area, within what a home may have, since few live in sheds or warehouses."""
    return area_m2.fill_null(area_m2.median()).fill_null(0).clip(*HOME_M2)


def buildings_from_points(points: np.ndarray, is_assessed: np.ndarray, is_census: bool) -> np.ndarray:
    """The buildings in each patch, from its assessed points. Where only damage is marked, the worst hit show them."""
    if not points.any():
        return np.full(len(points), np.nan)
    if is_census:
        return np.where(is_assessed, points, points[is_assessed].mean())
    return np.maximum(points, np.quantile(points[points > 0], FULL_PATCH))
