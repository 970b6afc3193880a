"""The paper's predictors: a linear-log regression and a random forest on nightlights, held out by region."""

from itertools import product

import numpy as np

from ...core.ground import unbroken
from ...core.hardware import cores
from ..blocks import spatial_blocks

FOLDS = 3
DEPTHS = (3, 6, 10, 14)
TREES = (25, 50, 100)
MIN_TRAIN = 10
MAX_TUNING_ROWS = 15_000
MAX_ROWS_PER_TREE = 60_000
MODELS = [f"{kind}_{inputs}" for kind, inputs in product(("linear", "forest"), ("nightlights", "nightlights_coords"))]


def region_folds(regions: np.ndarray, population: np.ndarray) -> np.ndarray:
    """Whole regions, most populous first, each to the fold that has the fewest people so far."""
    names, region = np.unique(regions, return_inverse=True)
    people, load, fold = np.bincount(region, np.nan_to_num(population)), np.zeros(FOLDS), np.zeros(len(names), int)
    for index in np.argsort(-people, kind="stable"):
        fold[index] = load.argmin()
        load[fold[index]] += max(people[index], 1e-9)
    return fold[region]


def predict_by_fold(
    model: str, lights: np.ndarray, lon: np.ndarray, lat: np.ndarray, outcome: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each place from a model of the other folds. NaN where it lacks nightlights, or they hold too few outcomes."""
    x = np.column_stack([np.log1p(lights.clip(0)), *([unbroken(lon), lat] if model.endswith("coords") else [])])
    predicted, usable = np.full(len(x), np.nan), np.isfinite(lights) & np.isfinite(outcome)
    for fold in np.unique(folds[usable]):
        train, test = usable & (folds != fold), usable & (folds == fold)
        if train.sum() < MIN_TRAIN:
            continue
        if model.startswith("linear"):
            centre, mean = x[train].mean(0), outcome[train].mean()
            predicted[test] = mean + (x[test] - centre) @ np.linalg.lstsq(x[train] - centre, outcome[train] - mean)[0]
        else:
            depth, trees = _tune(x[train], outcome[train], lon[train], lat[train])
            predicted[test] = sum(_grow(x[train], outcome[train], x[test], depth, trees)) / trees
    return predicted


def _tune(x: np.ndarray, y: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> tuple[int, int]:
    """The depth and number of trees with the least error over three spatial blocks."""
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MAX_TUNING_ROWS])
    x, y, blocks = x[rows], y[rows], spatial_blocks(lon[rows], lat[rows], FOLDS)
    errors = np.zeros((len(DEPTHS), len(TREES)))
    for (index, depth), block in product(enumerate(DEPTHS), np.unique(blocks) if blocks.any() else []):
        held = blocks == block
        sums = np.cumsum(_grow(x[~held], y[~held], x[held], depth, max(TREES)), axis=0)
        errors[index] += [((sums[trees - 1] / trees - y[held]) ** 2).sum() for trees in TREES]
    depth, trees = np.unravel_index(errors.argmin(), errors.shape)
    return DEPTHS[depth], TREES[trees]


def _grow(x: np.ndarray, y: np.ndarray, unseen: np.ndarray, depth: int, trees: int) -> list[np.ndarray]:
    """Each tree's predictions. They are summed by the caller, since the forest's threads would sum in any order."""
    from sklearn.ensemble import RandomForestRegressor

    rows, threads = min(len(y), MAX_ROWS_PER_TREE), cores() if len(y) > 3000 else 1
    forest = RandomForestRegressor(
        trees, max_depth=depth, min_samples_leaf=5, max_samples=rows, random_state=0, n_jobs=threads
    )
    unseen = unseen.astype(np.float32)
    return [tree.predict(unseen, check_input=False) for tree in forest.fit(x, y).estimators_]
