"""Dated, located events, such as UCDP's, and how exactly each is placed."""

import polars as pl

from .sections import Events
from .tables import Table

USUAL_DATE = ("date", "date_start", "event_date")
USUAL_DEATHS = ("deaths", "best", "fatalities", "best_est")
SETTLEMENT = r"(?i) (town|city|village|district|governorate|province|region)$"
CROWDED_SPOT = 10


def read_events(events: Events) -> pl.DataFrame:
    """Columns date, lon, lat, deaths, is_local (placed to the town or better) and excluded (from patch-level use)."""
    table = Table.read(events.file)
    (dates,) = table.dates(table.column(events.date, events.key("date"), USUAL_DATE))
    deaths = table.column(events.deaths, events.key("deaths")) if events.deaths else table.find(*USUAL_DEATHS)
    precision, place = table.find("where_prec", "geo_precision"), table.find("where_coordinates")
    date_precision = table.find("date_prec")
    rows = table.locations(events.lon, events.lat, events.key()).with_columns(
        date=dates,
        deaths=table.numbers(deaths) if deaths else pl.lit(None, pl.Float64),
        precision=table.numbers(precision) if precision else 1,
        is_settlement=table.cells[place].str.contains(SETTLEMENT) if place else False,
        is_undated=table.numbers(date_precision) > 3 if date_precision else False,
    )
    # Coders put an event at its town's centre and still mark it precise, which shows as many events on one spot.
    reasons = {
        "no date or location": pl.col("date").is_null() | pl.col("lon").is_null(),
        "placed only roughly": pl.col("precision") > 1,
        "placed at a town's centre": pl.col("is_settlement") | (pl.len().over("lon", "lat") >= CROWDED_SPOT),
        "dated only roughly": pl.col("is_undated"),
    }
    excluded = pl.coalesce(pl.when(applies).then(pl.lit(reason)) for reason, applies in reasons.items())
    return rows.select(
        "date", "lon", "lat", "deaths", is_local=pl.col("precision").fill_null(1) <= 2, excluded=excluded
    )
