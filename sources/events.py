"""Dated, located events, such as UCDP's and ACLED's, and how exactly each is placed and dated."""

import polars as pl

from ..study.destruction import Events
from .layout import Wanted, named
from .spellings import word_key
from .tables import Table, place_columns

USUAL_DATE = ("date", "date_start", "event_date", "start_date")
USUAL_DEATHS = ("deaths", "best", "fatalities", "best_est")
# The other columns that are used if the file has them, each under UCDP's and ACLED's names.
DETAILS = {
    "id": ("event_id_cnty", "relid", "id"),
    "end": ("date_end", "end_date"),
    "place_precision": ("where_prec", "geo_precision"),
    "place": ("where_coordinates",),
    "ucdp_date_precision": ("date_prec",),
    "acled_date_precision": ("time_precision",),
    "type": ("event_type",),
    "subtype": ("sub_event_type",),
}
SETTLEMENT = r" (town|city|village|district|governorate|province|region)$"
NO_STRIKE = r"protest|riot|strategic development|non violent|headquarters|abduction|sexual violence|arrests|agreement"
STRIKE_ALL_THE_SAME = r"property destruction"
CROWDED_SPOT = 10
WEEK_DAYS = 7


def read_events(events: Events) -> pl.DataFrame:
    """Columns date, date_end, lon, lat, deaths, is_local (placed to the town or better) and excluded (from patches)."""
    needed = [named(events.date) if events.date else named(*USUAL_DATE), *place_columns(events.lon, events.lat)]
    others = named(events.deaths, *USUAL_DEATHS, *(name for names in DETAILS.values() for name in names))
    table = Table.read(events.file, Wanted(needed, others))
    found = {detail: table.find(*names) for detail, names in DETAILS.items()}

    def number(detail: str) -> pl.Series | pl.Expr:
        return table.numbers(column) if (column := found[detail]) else pl.lit(None, pl.Float64)

    def words(detail: str) -> pl.Series | pl.Expr:
        if not (column := found[detail]):
            return pl.lit("")
        text = table.words(column).fill_null("")
        return text.replace({spelling: word_key(spelling) for spelling in text.unique()})

    start = table.column(events.date, events.key("date"), USUAL_DATE)
    first, last = table.dates(start, found["end"] or start)
    if (backwards := last < first).any():
        raise table.fault(found["end"] or start, backwards, f'which is before its "{start}"')
    rows = table.locations(events.lon, events.lat, events.key()).with_columns(
        date=first,
        date_end=pl.when(first.is_not_null()).then(last.fill_null(first)),
        deaths=_deaths(table, events),
        id=table.cells[found["id"]] if found["id"] else None,
        **{detail: number(detail) for detail in DETAILS if detail.endswith("precision")},
        **{detail: words(detail) for detail in ("place", "type", "subtype")},
    )
    # Downloads that overlap in time hold the same events.
    rows = rows.filter(pl.col("id").is_null() | pl.struct("id", "date", "lon", "lat", "deaths").is_first_distinct())

    kind = pl.concat_str("type", "subtype", separator=" ")
    days = (pl.col("date_end") - pl.col("date")).dt.total_days() + 1
    reasons = {
        "no date or location": pl.col("date").is_null() | pl.col("lon").is_null(),
        "not a strike": kind.str.contains(NO_STRIKE) & ~kind.str.contains(STRIKE_ALL_THE_SAME),
        "placed only roughly": pl.col("place_precision") > 1,
        # Coders put an event at its town's centre and still mark it precise, which shows as many events on one spot.
        "placed at a town's centre": pl.col("place").str.contains(SETTLEMENT)
        | (pl.len().over("lon", "lat") >= CROWDED_SPOT),
        "dated only roughly": (days > WEEK_DAYS)
        | (pl.col("ucdp_date_precision") > 3)
        | (pl.col("acled_date_precision") > 2),
    }
    excluded = pl.coalesce(pl.when(applies).then(pl.lit(reason)) for reason, applies in reasons.items())
    is_local = pl.col("place_precision").fill_null(1) <= 2
    return rows.select("date", "date_end", "lon", "lat", "deaths", is_local=is_local, excluded=excluded)


def _deaths(table: Table, events: Events) -> pl.Series | pl.Expr:
    """A toll of 99 or 999 can be real beside tolls of 1 and 2, so only negative and far larger codes are blanked."""
    column = table.column(events.deaths, events.key("deaths")) if events.deaths else table.find(*USUAL_DEATHS)
    if not column:
        return pl.lit(None, pl.Float64)
    deaths, codes = table.numbers(column), events.file.missing_in(column)
    is_code = (deaths < 0) | deaths.is_in(
        [9998.0, 9999.0, 99999.0, 999999.0] if codes is None else [*map(float, codes)]
    )
    return deaths.set(is_code.fill_null(False), None)
