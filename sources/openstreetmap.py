"""The buildings, roads and amenities of an OpenStreetMap extract."""

import tempfile
from functools import partial
from pathlib import Path

import polars as pl

from .object_formats import Batch, Batches, vector_batches

NO_ROAD = ("proposed", "construction", "abandoned", "razed", "platform", "no")


def osm_batches(path: Path) -> Batches:
    import pyogrio

    pyogrio.set_gdal_config_options({"CPL_TMPDIR": tempfile.gettempdir()})  # Else its index of nodes lands beside us.
    outline_id = pl.coalesce("osm_way_id", "osm_id")
    road = pl.col("highway").str.strip_suffix("_link")
    layers = {
        "multipolygons": (
            "building IS NOT NULL OR amenity IS NOT NULL OR shop IS NOT NULL",
            [
                _where(pl.col("building") != "no", "building", pl.col("building"), id=outline_id),
                _amenities(pl.col("amenity"), pl.col("shop")),
            ],
        ),
        "lines": ("highway IS NOT NULL", [_where(~road.is_in(NO_ROAD), "line", road)]),
        "points": ("other_tags IS NOT NULL", [_amenities(_tag("amenity"), _tag("shop"))]),
    }
    for layer, (where, kinds) in layers.items():
        for outlines, tags, _ in vector_batches(str(path), layer=layer, where=where):
            for columns in kinds:
                yield partial(Batch, tags.select(outlines, **columns).drop_nulls("kind"))


def _tag(key: str) -> pl.Expr:
    """GDAL packs the rarer tags into one text."""
    return pl.col("other_tags").str.extract(f'(?:^|,)"{key}"=>"([^"]*)"')


def _amenities(amenity: pl.Expr, shop: pl.Expr) -> dict[str, pl.Expr]:
    name = pl.coalesce(amenity, pl.when(shop.is_not_null()).then(pl.lit("shop")))
    return _where(name.is_not_null(), "amenity", name)


def _where(condition: pl.Expr, kind: str, class_name: pl.Expr, **others: pl.Expr) -> dict[str, pl.Expr]:
    return {"kind": pl.when(condition).then(pl.lit(kind)), "class_name": class_name, **others}
