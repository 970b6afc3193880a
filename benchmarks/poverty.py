"""The paper's grid beside a plain scikit-learn loop; the feature join at a country's size; 20,000 clusters; a map."""

import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from affine import Affine
from measure import EARTHTALLY, process, study, timed

from earthtally.core import ground
from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster, write_shapes
from earthtally.models.poverty import regressors
from earthtally.models.poverty.folds import buffered_folds
from earthtally.models.poverty.held_out import hold_out
from earthtally.models.poverty.target import Target
from earthtally.storage.catalog import run_transform
from earthtally.storage.lake import Lake
from earthtally.storage.tables.detection import DETECTIONS

WIDTHS = (10, 10, 10, 20, 60, 60, 60, 120)  # Four weightings of 10 parent and 60 child classes.
MODELS = ("gbdt", "ridge", "lasso", "linear")
PEER_FOLDS = 20
CELLS = 2500


def synthetic(clusters: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    wealth = random.normal(size=clusters)
    places = random.uniform((30, -1), np.array([30, -1]) + 5 * np.sqrt(clusters / 320), (clusters, 2))
    counts = random.poisson(np.exp(2 + wealth[:, None] * random.random(width) + random.normal(0, 1, (clusters, width))))
    return counts.astype(float), np.exp(0.5 * wealth + random.normal(0, 0.3, clusters)), places


def plain_fold(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
    """The same settings and the same choice of penalties, with scikit-learn's estimators."""
    from sklearn.ensemble import GradientBoostingRegressor
    from sklearn.linear_model import LinearRegression, RidgeCV, lasso_path
    from sklearn.preprocessing import StandardScaler

    trees = regressors.GBDT
    settings = {"learning_rate": trees["learning_rate"], "max_depth": trees["max_depth"]}
    GradientBoostingRegressor(
        n_estimators=regressors.TREES, min_samples_leaf=trees["min_data_in_leaf"], **settings
    ).fit(x[train], y[train]).predict(x[test])
    z = StandardScaler().fit(np.log1p(x[train])).transform(np.log1p(x))
    for model in (RidgeCV(regressors.RIDGE_PENALTIES), LinearRegression()):
        model.fit(z[train], y[train]).predict(z[test])
    centred = y[train] - y[train].mean()
    lasso_path(z[train], centred, alphas=np.abs(z[train].T @ centred).max() / len(train) * regressors.LASSO_SHARES)


def grid() -> None:
    x, observed, places = synthetic(320, max(WIDTHS))
    target, validation = Target(observed), buffered_folds(*places.T, 10)
    sample = validation.folds[:PEER_FOLDS]
    plain_fold(x[:, :2], target.fitted_scale, sample[0].train, sample[0].test)
    hold_out("gbdt", x[:, :1], target, validation)
    ours = timed(lambda: [hold_out(model, x[:, :width], target, validation) for width in WIDTHS for model in MODELS])[0]
    with warnings.catch_warnings(action="ignore"):
        peer = timed(
            lambda: [plain_fold(x[:, :w], target.fitted_scale, f.train, f.test) for w in WIDTHS for f in sample]
        )[0]
    peer *= 320 / PEER_FOLDS
    print(f"The grid: {ours:.1f} s; scikit-learn {peer:.0f} s (from {PEER_FOLDS} folds); {peer / ours:.1f} ×")


def write_detections(lake: Lake, rows: int) -> None:
    random, each = np.random.default_rng(0), rows // CELLS
    cell = pl.DataFrame({"score": random.random(each), "class_name": random.integers(0, 10, each).astype(str)})
    cell = cell.with_columns(width_m=5, height_m=4, geometry=None, weight=1, chance=1, block=None)
    for index in range(CELLS):
        lon, lat = (np.array([30, 0]) + 0.09 * (divmod(index, 50) + random.random((each, 2)))).T
        constants = dict.fromkeys(["imagery", "detector", "cell", "scene", "parent_class"], str(index))
        lake.write({DETECTIONS: DETECTIONS.conform(cell.with_columns(lon=lon, lat=lat), **constants)}, str(index), {})


def join(lake: Lake) -> None:
    bounds = ground.square_bounds(*np.random.default_rng(1).uniform((30, 0), (34.5, 4.5), (3000, 2)).T, 10_000)
    boxes = {"boxes": pl.DataFrame(bounds, ["west", "south", "east", "north"], orient="row").with_row_index("box")}
    sums = run_transform(lake, "objects_in_boxes", DETECTIONS, lake.keys(DETECTIONS), boxes, min_score=0.05, step=0.091)
    assert sums["box"].n_unique() == 3000


def large_map(folder: Path) -> None:
    """A country of Nigeria's size: 784 districts, rasters of 1 km, and 2,000 clusters of ten households."""
    random, grid = np.random.default_rng(0), Grid("EPSG:4326", Affine(0.009, 0, 3, 0, -0.009, 13), 980, 980)
    people = random.lognormal(3, 2, (980, 980, 1)).astype(np.float32)
    write_raster(folder / "people.tif", grid, people)
    write_raster(folder / "lights.tif", grid, people * random.lognormal(0, 1, people.shape).astype(np.float32))
    corners = product(range(0, 980, 35), repeat=2)
    write_shapes(folder / "areas.geojson", grid, [((x, y, x + 35, y + 35), {"name": f"{x} {y}"}) for x, y in corners])
    pixel = np.repeat(random.choice(people.size, 2000, p=people.ravel() / people.sum(dtype=float)), 10)
    lon, lat = grid.to_lonlat(pixel % 980 + 0.5, pixel // 980 + 0.5)
    spending = people.ravel()[pixel] ** 0.1 * random.lognormal(np.sin(lat) / 3, 0.5)
    pl.DataFrame({"id": np.arange(len(pixel)) // 10, "lon": lon, "lat": lat, "y": spending}).write_csv(folder / "s.csv")
    keys = ['table = "s.csv"', 'id = "id"', 'target = "y"', "households = {}", "poverty_line = 2"]
    keys += [
        'rasters = { n = "lights.tif" }',
        'map = { area = "areas.geojson", name = "name", population = "people.tif" }',
    ]
    study(folder, "\n".join(["[surveys.s]", *keys]))
    print(
        "Rates for 784 districts: {:.0f} s, {:.2f} GB".format(
            *process(EARTHTALLY, "run", "--only", "poverty_areas", cwd=folder)
        )
    )


def main(folder: Path) -> None:
    grid()
    write_detections(Lake(folder / "lake").create(), 50_000_000)
    print(
        "The join of 50 million detections and 3,000 clusters: {:.0f} s, {:.2f} GB".format(
            *process(sys.executable, __file__, folder / "lake")
        )
    )

    x, observed, places = synthetic(20_000, 60)
    plan = study(
        folder / "large", '[surveys.s]\ntable = "s.parquet"\nid = "id"\ntarget = "y"\ncolumns = { all = "column_*" }'
    )
    pl.DataFrame(x).with_row_index("id").with_columns(y=observed, lon=places[:, 0], lat=places[:, 1]).write_parquet(
        plan.study.root / "s.parquet"
    )
    seconds, peak = process(EARTHTALLY, "run", "--only", "poverty_scores", cwd=plan.study.root)
    print(f"20,000 clusters, 60 features, five models and SHAP: {seconds:.0f} s, {peak:.2f} GB")
    large_map(folder / "map")


if __name__ == "__main__":
    if sys.argv[1:]:
        join(Lake(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
