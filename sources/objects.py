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
MAX_BYTES_WITHOUT_AREA = 50 * 2**30
NO_CLASS = ("", "yes", "unknown", "none", "null", "na", "n/a")
OPTIONAL = dict.fromkeys(["kind", "class_name", "id"], pl.String) | dict.fromkeys(["score", "area_m2"], pl.Float64)


def bounds_around(area: Paths | None) -> Bounds | None:
    """With a margin, so that a box on the border is whole."""
    if (shape := read_area(area)) is None:
        return None
    west, south, east, north = shapely.total_bounds(ground.unbroken_shapes(np.array([shape]))).tolist()
    across, down = (float(AREA_MARGIN_M / each) for each in ground.metres_per_degree(min(85, max(-south, north))))
    return west - across, south - down, east + across, north + down


def refuse_a_planet(paths: Paths) -> None:
    if sum(map(paths.size, paths.names())) > MAX_BYTES_WITHOUT_AREA:
        example = paths.example('area = "country.geojson"')
        raise PastLimitError(f"{paths.key} holds over {MAX_BYTES_WITHOUT_AREA // 2**30} GiB. Narrow it: {example}.")


def read_objects(paths: Paths, name: str, within: Bounds | None, with_outlines: bool = False) -> Iterator[pl.DataFrame]:
    """A batch at a time. A line comes as pieces."""

    def located(decode: Callable[[], Batch]) -> tuple[pl.DataFrame, int]:
        batch = decode()
        rows = _located(batch, name)
        lost = batch.rows.height - rows["row"].n_unique()
        if within:
            west, south, east, north = within
            rows = rows.filter((pl.col("lon") - west) % 360 <= east - west, pl.col("lat").is_between(south, north))
        if with_outlines:
            rows = rows.with_columns(outline=_outlines_in_degrees(batch, rows))
        return rows, lost

    left_out = 0
    with _naming(name):
        for rows, lost in track(map_ahead(located, batches_of(paths, name, within)), f"{name}: batches read", None):
            left_out += lost
            yield rows
    if left_out:
        warn_once(f"{name}: {left_out:,} rows have no location, and are left out")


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
