"""Mapped objects, such as building footprints, as located rows with a class, a score and a size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.errors import EarthtallyError, PastLimitError, UnreachableError
from ..core.paths import Paths
from ..core.progress import track, warn_once
from ..core.remote import is_remote
from ..core.threads import map_ahead
from .object_formats import Batch, Bounds, batches_of
from .outlines import measure
from .vectors import naming, read_area

AREA_MARGIN_M = 25_000
LOWEST_CONFIDENCE = 0.5
MAX_BYTES_WITHOUT_AREA = 50 * 2**30
NO_CLASS = ("", "yes", "unknown", "none", "null", "na", "n/a")
OPTIONAL = dict.fromkeys(["kind", "class_name", "id"], pl.String) | dict.fromkeys(["score", "area_m2"], pl.Float64)


def bounds_around(area: Paths | None) -> Bounds | None:
    """With a margin, so that a box on the border is whole."""
    if (shape := read_area(area)) is None:
        return None
    return _widened(shapely.total_bounds(ground.unbroken_shapes(np.array([shape]))), AREA_MARGIN_M)


def _widened(bounds: np.ndarray, margin_m: float) -> Bounds:
    west, south, east, north = bounds.tolist()
    across, down = (float(margin_m / each) for each in ground.metres_per_degree(min(85, max(-south, north))))
    return west - across, south - down, east + across, north + down


def refuse_a_planet(paths: Paths) -> None:
    if sum(map(paths.size, paths.names())) > MAX_BYTES_WITHOUT_AREA:
        example = paths.example('area = "country.geojson"')
        raise PastLimitError(f"{paths.key} holds over {MAX_BYTES_WITHOUT_AREA // 2**30} GiB. Narrow it: {example}.")


def read_objects(paths: Paths, name: str, within: Bounds | None, with_outlines: bool = False) -> Iterator[pl.DataFrame]:
    """A batch at a time. A line comes as pieces."""

    def located(decode: Callable[[], Batch]) -> tuple[pl.DataFrame, int, int]:
        batch = decode()
        rows = _located(batch, name)
        lost = batch.rows.height - rows["row"].n_unique()
        if within:
            west, south, east, north = within
            rows = rows.filter((pl.col("lon") - west) % 360 <= east - west, pl.col("lat").is_between(south, north))
        if with_outlines:
            rows = rows.with_columns(outline=_outlines_in_degrees(batch, rows))
        return rows, batch.rows.height, lost

    read = left_out = 0
    with _naming(name):
        for rows, count, lost in track(
            map_ahead(located, batches_of(paths, name, within)), f"{name}: batches read", None
        ):
            yield rows.with_columns(number=read + pl.col("row") + 1)
            read, left_out = read + count, left_out + lost
    if left_out:
        warn_once(f"{name}: {left_out:,} rows have no location, and are left out")


def read_footprints(paths: Paths, lon: np.ndarray, lat: np.ndarray, reach_m: float) -> pl.DataFrame:
    """The buildings within reach of any of some places, each once: building_id, lon, lat, area_m2 and geometry."""
    from scipy.spatial import KDTree

    tree, frames = KDTree(ground.in_space(lon, lat)), []
    within = _widened(np.array([ground.unbroken(lon).min(), lat.min(), ground.unbroken(lon).max(), lat.max()]), reach_m)
    for name in paths.names():
        for rows in read_objects(paths, name, within, with_outlines=True):
            distance = tree.query(
                ground.in_space(rows["lon"].to_numpy(), rows["lat"].to_numpy()), distance_upper_bound=reach_m
            )[0]
            frames.append(
                rows.filter(np.isfinite(distance), pl.col("score").fill_null(1) >= LOWEST_CONFIDENCE, kind="building")
            )
    if not frames:
        return pl.DataFrame(schema={"lon": pl.Float64, "lat": pl.Float64})
    rows = pl.concat(frames).unique(["lon", "lat"], keep="first", maintain_order=True)
    has_ids = not rows["id"].has_nulls() and rows["id"].is_unique().all()
    ids = (
        pl.col("id")
        if has_ids
        else pl.col("number").cast(pl.String)
        if len(paths.names()) == 1
        else pl.int_range(1, pl.len() + 1).cast(pl.String)
    )
    return rows.select("lon", "lat", "area_m2", building_id=ids, geometry="outline")


def _located(batch: Batch, name: str) -> pl.DataFrame:
    """A provider's own centre and area stand, where it gives them."""
    given = batch.rows.with_row_index("row").cast({"row": pl.Int64})
    given = given.with_columns(
        pl.lit(None, kind).alias(column) for column, kind in OPTIONAL.items() if column not in given
    )
    if "outline" in given:
        rows = measure(given["outline"].rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()), batch.crs)
        rows = rows.hstack(given.drop("row", "outline")[rows["row"]].select(pl.all().name.prefix("given_")))
    else:
        rows = given.select("row", pl.exclude("row").name.prefix("given_"))
        rows = rows.with_columns(
            pl.lit(None, pl.Float64).alias(c) for c in ("lon", "lat", "area_m2", "length_m", "bearing")
        )

    def either(column: str) -> pl.Expr:
        own = [pl.when(~is_line).then(f"given_{column}")] if f"given_{column}" in rows else []
        return pl.coalesce(*own, column)

    is_line, lon, score = pl.col("length_m").is_not_null(), pl.col("lon"), pl.col("given_score")
    class_name = pl.col("given_class_name").str.strip_chars().str.to_lowercase()
    rows = rows.select(
        "row",
        pl.col("length_m").round(2),
        pl.col("bearing").round(1),
        lon=either("lon"),
        lat=either("lat").round(7),
        area_m2=either("area_m2").round(2),
        id="given_id",
        kind=pl.coalesce("given_kind", pl.when(is_line).then(pl.lit("line")).otherwise(pl.lit("building"))),
        class_name=pl.when(~class_name.is_in(NO_CLASS)).then(class_name),
        score=pl.when(score >= 0).then(score),  # Microsoft gives -1 where it has none.
    ).filter(lon.is_finite(), pl.col("lat").is_finite())
    if rows.select(((lon.abs() > 360) | (pl.col("lat").abs() > 90)).any()).item():
        raise EarthtallyError(f"{name} has coordinates that are not degrees. Its CRS (.prj) is missing or wrong.")
    if (rows["score"] > 1).any():
        raise EarthtallyError(f"{name} has a confidence of {rows['score'].max()}, but they must run from 0 to 1.")
    return rows.with_columns((lon - 360 * (lon / 360).round()).round(7))


def _outlines_in_degrees(batch: Batch, rows: pl.DataFrame) -> pl.Series:
    if "outline" not in batch.rows:
        shapes = shapely.points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    else:
        shapes = shapely.from_wkb(batch.rows["outline"][rows["row"]].to_numpy(), on_invalid="fix")
        shapes = shapely.transform(shapes, lambda points: ground.in_degrees(points, batch.crs))
    return pl.Series(np.asarray(shapely.to_wkb(shapes)).tolist(), dtype=pl.Binary)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    import duckdb

    try:
        with naming(name):
            yield
    except (duckdb.Error, pl.exceptions.ComputeError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        if isinstance(error, OSError) and is_remote(name):
            raise UnreachableError(name, error) from None
        raise EarthtallyError(f"{name} is corrupt or cut short. ({str(error).splitlines()[0][:160]})") from None
