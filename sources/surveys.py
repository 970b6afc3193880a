"""A survey file as one row per cluster. Household rows never enter the lake."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ..core.errors import EarthtallyError
from ..study.poverty import Survey
from .groups import categories
from .layout import NameTest, Wanted, named
from .tables import DHS_FIX_SOURCE, Table, place_columns

MIN_CLUSTERS = 20
SAME_PLACE_DEGREES = 1e-3


def needed_columns(survey: Survey) -> list[NameTest]:
    """Those that make clusters."""
    households = [survey.households.weight, survey.households.size] if survey.households else []
    needed = [named(name) for name in (*survey.id, survey.target, survey.weight, survey.hold_out, *households) if name]
    return needed if survey.locations else needed + place_columns(survey.lon, survey.lat)


def read_survey_table(survey: Survey, features: Sequence[str] = (), others: Sequence[str] = ()) -> Table:
    """The columns that make clusters, those that match `features`, and any of the others that the file has."""
    needed = [*needed_columns(survey), *map(named, features)]
    return Table.read(survey.table, Wanted(needed, named(*others, DHS_FIX_SOURCE)))


@dataclass(frozen=True)
class SurveyFile:
    survey: Survey
    table: Table

    @classmethod
    def read(cls, survey: Survey) -> "SurveyFile":
        features = [pattern for patterns in survey.columns.values() for pattern in patterns]
        return cls(survey, read_survey_table(survey, features))


def read_clusters(survey: Survey, table: Table) -> pl.DataFrame:
    """Columns cluster_id, lon, lat, target, weight, n_households, hold_out and excluded, in id order."""
    clusters = (
        _targets(survey, table)
        .group_by("cluster_id")
        .agg(
            _weighted_mean("target"),
            weight=_people_with("target"),
            n_households=(pl.col("target") * pl.col("people")).count() if survey.households else pl.lit(None, pl.Int64),
        )
    )
    clusters = clusters.join(_held_out_groups(survey, table), on="cluster_id")
    clusters = _join_locations(survey, table, clusters).with_columns(
        excluded=pl.when(pl.col("lon").is_null())
        .then(pl.lit("no location"))
        .when(pl.col("target").is_null())
        .then(pl.lit("no target"))
    )
    require_usable(clusters, survey)
    return clusters.sort("cluster_id")


def read_households(survey: Survey, table: Table) -> pl.DataFrame:
    """Columns cluster_id, target and people, for the households that have all three."""
    return _targets(survey, table).select("cluster_id", "target", "people").drop_nulls().sort(pl.all())


def cluster_ids(table: Table, names: Sequence[str], key: str) -> pl.Series:
    """An id of several columns is written with slashes, as in BJ/2012/17."""
    parts = [table.ids(table.column(name, key)) for name in names]
    if len(parts) == 1:
        return parts[0]
    escaped = [pl.lit(part.str.replace_many({"%": "%25", "/": "%2F"})) for part in parts]
    return pl.select(pl.concat_str(escaped, separator="/")).to_series()


def read_column_features(survey: Survey, table: Table) -> pl.DataFrame:
    """Columns feature_set, cluster_id, feature and value. From households, each is a mean per person."""
    frames = []
    reserved = {table.find(name) for name in (survey.target, *survey.id)}
    for name, patterns in survey.columns.items():
        key = survey.key(f"columns.{name}")
        columns = table.matching(patterns, key)
        if leaked := [column for column in columns if column in reserved]:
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
    if usable["hold_out"].drop_nulls().n_unique() == 1:
        raise EarthtallyError(
            f"The usable clusters have one value of {survey.key('hold_out')}, so none can be held out."
        )


def _rows(survey: Survey, table: Table) -> pl.DataFrame:
    """Each row's cluster, size, and the people that it stands for."""
    ids = cluster_ids(table, survey.id, survey.key("id"))
    if not survey.households and (repeated := ~ids.is_first_distinct()).any():
        advice = f"If rows are households, set {survey.key('households')}; if surveys are pooled, give id more columns"
        raise table.fault(table.column(survey.id[-1], survey.key("id")), repeated, f"a duplicate id. {advice}")
    rows = pl.DataFrame({"cluster_id": ids}).with_columns(weight=1.0, size=1.0)
    section = survey.households or survey
    for field in ("weight", "size"):
        if name := getattr(section, field, None):
            column = table.column(name, section.key(field))
            values = table.measures(column)
            if (values < 0).any():
                raise table.fault(column, values < 0, f"but a {field} cannot be negative")
            rows = rows.with_columns(values.replace(0, None).alias(field))
    return rows.with_columns(people=pl.col("weight") * pl.col("size"))


def _targets(survey: Survey, table: Table) -> pl.DataFrame:
    rows = _rows(survey, table).with_columns(target=table.measures(table.column(survey.target, survey.key("target"))))
    if survey.households and survey.households.total:
        return rows.with_columns(pl.col("target") / pl.col("size"))
    return rows


def _held_out_groups(survey: Survey, table: Table) -> pl.DataFrame:
    rows = pl.DataFrame({"cluster_id": cluster_ids(table, survey.id, survey.key("id"))})
    if not survey.hold_out:
        return rows.unique().with_columns(hold_out=pl.lit(None, pl.String))
    column = table.column(survey.hold_out, survey.key("hold_out"))
    groups = categories(table.words(column))
    if groups.has_nulls():
        raise table.fault(column, groups.is_null(), f"but every row needs a value ({survey.key('hold_out')})")
    rows = rows.with_columns(hold_out=groups).unique()
    if (torn := rows.filter(pl.col("cluster_id").is_duplicated())["cluster_id"]).len():
        raise EarthtallyError(
            f'{table.name}: "{column}" differs within the cluster "{torn.min()}". Add it to {survey.key("id")}.'
        )
    return rows


def _people_with(column: str) -> pl.Expr:
    """Sorted first, so that the order of the rows changes no digit."""
    return pl.col("people").filter(pl.col(column).is_not_null()).sort().sum()


def _weighted_mean(column: str) -> pl.Expr:
    return ((pl.col(column) * pl.col("people")).sort().sum() / _people_with(column)).fill_nan(None)


def _join_locations(survey: Survey, table: Table, clusters: pl.DataFrame) -> pl.DataFrame:
    names, key = survey.id, survey.key("id")
    if survey.locations:
        names, key = survey.locations.id or names, survey.key("locations.id")
        wanted = Wanted([*map(named, names), *place_columns(survey.lon, survey.lat)], named(DHS_FIX_SOURCE))
        table = Table.read(survey.locations.file, wanted)
    places = table.locations(survey.lon, survey.lat, survey.key()).with_columns(
        cluster_id=cluster_ids(table, names, key)
    )
    places = places.drop_nulls().group_by("cluster_id")
    spread = places.agg(apart=pl.max_horizontal(pl.col(c).max() - pl.col(c).min() for c in ("lon", "lat")))
    if (torn := spread.filter(pl.col("apart") > SAME_PLACE_DEGREES)["cluster_id"]).len():
        raise EarthtallyError(f'{table.name} gives cluster "{torn.min()}" more than one location. Each needs one.')
    located = places.agg(pl.col("lon", "lat").median())

    # One file often keeps an id's leading zeros where the other stores a number.
    def unpadded(frame: pl.DataFrame) -> pl.Series:
        return frame["cluster_id"].str.replace_all(r"\b0+(\d+)\b", "$1")

    if unpadded(clusters).is_unique().all() and unpadded(located).is_unique().all():
        located = located.with_columns(unpadded(located))
        clusters = clusters.with_columns(link=unpadded(clusters))
    else:
        clusters = clusters.with_columns(link="cluster_id")
    return clusters.join(located.rename({"cluster_id": "link"}), on="link", how="left").drop("link")
