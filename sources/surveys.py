"""A survey file as one row per cluster. Household rows go no further than here."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ..core.errors import EarthtallyError
from ..study.poverty import Survey
from .layout import Wanted, named
from .tables import DHS_FIX_SOURCE, Table, place_columns

MIN_CLUSTERS = 20
SAME_PLACE_DEGREES = 1e-3


def read_survey_table(survey: Survey, features: Sequence[str] = (), others: Sequence[str] = ()) -> Table:
    """The columns that make clusters, those that match `features`, and any of the others that the file has."""
    households = [survey.households.weight, survey.households.size] if survey.households else []
    needed = [named(name) for name in (survey.id, survey.target, *households) if name]
    needed += [] if survey.locations else place_columns(survey.lon, survey.lat)
    return Table.read(survey.table, Wanted([*needed, *map(named, features)], named(*others, DHS_FIX_SOURCE)))


@dataclass(frozen=True)
class SurveyFile:
    survey: Survey
    table: Table

    @classmethod
    def read(cls, survey: Survey) -> "SurveyFile":
        features = [pattern for patterns in survey.columns.values() for pattern in patterns]
        return cls(survey, read_survey_table(survey, features))


def read_clusters(survey: Survey, table: Table) -> pl.DataFrame:
    """Columns cluster_id, lon, lat, target, n_households and excluded, in id order."""
    rows = _rows(survey, table).with_columns(target=table.measures(table.column(survey.target, survey.key("target"))))
    if survey.households and survey.households.total:
        rows = rows.with_columns(pl.col("target") / pl.col("size"))
    clusters = rows.group_by("cluster_id").agg(
        _weighted_mean("target"),
        n_households=(pl.col("target") * pl.col("people")).count() if survey.households else pl.lit(None, pl.Int64),
    )
    clusters = _join_locations(survey, table, clusters).with_columns(
        excluded=pl.when(pl.col("lon").is_null())
        .then(pl.lit("no location"))
        .when(pl.col("target").is_null())
        .then(pl.lit("no target"))
    )
    require_usable(clusters, survey)
    return clusters.sort("cluster_id")


def read_column_features(survey: Survey, table: Table) -> pl.DataFrame:
    """Columns feature_set, cluster_id, feature and value. From households, each is a mean per person."""
    frames = []
    reserved = {table.column(survey.target, survey.key("target")), table.column(survey.id, survey.key("id"))}
    for name, patterns in survey.columns.items():
        key = survey.key(f"columns.{name}")
        columns = table.matching(patterns, key)
        if leaked := reserved.intersection(columns):
            raise EarthtallyError(f'{key} matches "{min(leaked)}", which is the survey\'s target or id, not a feature.')
        for column in columns:
            means = cluster_means(survey, table, column)
            frames.append(means.with_columns(feature_set=pl.lit(name), feature=pl.lit(column)))
    return pl.concat(frames) if frames else pl.DataFrame()


def cluster_means(survey: Survey, table: Table, column: str) -> pl.DataFrame:
    rows = _rows(survey, table).with_columns(value=table.measures(column))
    return rows.group_by("cluster_id").agg(_weighted_mean("value"))


def require_usable(clusters: pl.DataFrame, survey: Survey, advice: str = "") -> None:
    usable = clusters.filter(pl.col("excluded").is_null())
    if usable.height < MIN_CLUSTERS:
        reasons = clusters["excluded"].drop_nulls().value_counts(sort=True).rows()
        left_out = "".join(f"; {count} left out: {reason}" for reason, count in reasons)
        raise EarthtallyError(
            f"{survey.key()} has {usable.height} usable clusters, and needs {MIN_CLUSTERS}{left_out}. {advice}".strip()
        )
    if usable["target"].round_sig_figs(12).n_unique() == 1:
        raise EarthtallyError(
            f'"{survey.target}" is constant ({survey.key("target")}), so there is nothing to predict.'
        )


def _rows(survey: Survey, table: Table) -> pl.DataFrame:
    """Each row's cluster, size, and the people that it stands for."""
    column = table.column(survey.id, survey.key("id"))
    ids = table.ids(column)
    if not survey.households and (repeated := ~ids.is_first_distinct()).any():
        raise table.fault(column, repeated, f"a duplicate id. If rows are households, set {survey.key('households')}")
    rows = pl.DataFrame({"cluster_id": ids}).with_columns(weight=1.0, size=1.0)
    for field in ("weight", "size"):
        if name := getattr(survey.households, field, None):
            column = table.column(name, survey.key(f"households.{field}"))
            values = table.measures(column)
            if (values < 0).any():
                raise table.fault(column, values < 0, f"but a {field} cannot be negative")
            rows = rows.with_columns(values.replace(0, None).alias(field))
    return rows.with_columns(people=pl.col("weight") * pl.col("size"))


def _weighted_mean(column: str) -> pl.Expr:
    """Sorted first, so that the order of the rows changes no digit."""
    people = pl.col("people").filter(pl.col(column).is_not_null()).sort().sum()
    return ((pl.col(column) * pl.col("people")).sort().sum() / people).fill_nan(None)


def _join_locations(survey: Survey, table: Table, clusters: pl.DataFrame) -> pl.DataFrame:
    name, key = survey.id, survey.key("id")
    if survey.locations:
        name, key = survey.locations.id or name, survey.key("locations.id")
        wanted = Wanted([named(name), *place_columns(survey.lon, survey.lat)], named(DHS_FIX_SOURCE))
        table = Table.read(survey.locations.file, wanted)
    column = table.column(name, key)
    places = table.locations(survey.lon, survey.lat, survey.key()).with_columns(cluster_id=table.ids(column))
    places = places.drop_nulls().group_by("cluster_id")
    spread = places.agg(apart=pl.max_horizontal(pl.col(c).max() - pl.col(c).min() for c in ("lon", "lat")))
    if (torn := spread.filter(pl.col("apart") > SAME_PLACE_DEGREES)["cluster_id"]).len():
        raise EarthtallyError(f'{table.name} gives cluster "{torn.min()}" more than one location. Each needs one.')
    located = places.agg(pl.col("lon", "lat").median())

    # One file often keeps an id's leading zeros where the other stores a number.
    def unpadded(frame: pl.DataFrame) -> pl.Series:
        return frame["cluster_id"].str.replace(r"^0+(\d+)$", "$1")

    if unpadded(clusters).is_unique().all() and unpadded(located).is_unique().all():
        located = located.with_columns(unpadded(located))
        clusters = clusters.with_columns(link=unpadded(clusters))
    else:
        clusters = clusters.with_columns(link="cluster_id")
    return clusters.join(located.rename({"cluster_id": "link"}), on="link", how="left").drop("link")
