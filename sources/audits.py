"""An audit's table as checked arrays, in id order, so that the order of its rows changes nothing."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.errors import EarthtallyError
from ..core.ground import unbroken
from ..study.fairness import Audit
from ..study.poverty import Survey
from . import groups
from .groups import Membership
from .layout import Wanted, named
from .surveys import cluster_ids, cluster_means, read_clusters, read_households, read_survey_table
from .tables import DHS_FIX_SOURCE, USUAL_LAT, USUAL_LON, Table, place_columns


@dataclass(frozen=True)
class Places:
    """The located places of an audit. With a survey of households, its clusters."""

    audit: Audit
    table: Table
    located: pl.DataFrame
    """Columns unit_id, lon and lat; with a survey, its target too."""
    survey: Survey | None = None
    households: pl.DataFrame | None = None

    def numbers(self, name: str, field: str) -> np.ndarray:
        if (own := self._own_numbers(name)) is not None:
            return own
        column = self.table.column(name, self.audit.key(field))
        if self._has_households and self.survey:
            return self._in_order(cluster_means(self.survey, self.table, column))["value"].to_numpy()
        return self._per_place(self.table.measures(column), column).to_numpy()

    def text(self, name: str, field: str) -> pl.Series:
        """Each place's category, under its label if the file gives one."""
        column = self.table.column(name, self.audit.key(field))
        cells = self.table.text(column) if field == "region" else self.table.answers(column)
        return self._per_place(groups.categories(cells.replace(self.table.contents.labels.get(column, {}))), column)

    def regions(self, name: str) -> np.ndarray:
        """Each place's region, as a number."""
        regions, where = self.text(name, "region").str.to_lowercase(), self.audit.key("region")
        if regions.has_nulls():
            raise EarthtallyError(f'{self.table.name}: "{name}" is empty for some places ({where}).')
        if regions.n_unique() < 2:
            raise EarthtallyError(
                f'{self.table.name}: "{name}" holds a single region, so none can be held out ({where}).'
            )
        return regions.rank("dense").to_numpy()

    def covariates(self) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
        """The amounts by name, and the codes of each column of categories."""
        amounts, categories = {}, []
        for name in self.audit.match_on:
            if self._holds_categories(name, "match_on"):
                values = self.text(name, "match_on").rank("dense").cast(pl.Float64).to_numpy()
                categories.append(values)
            elif groups.are_codes(name, values := self.numbers(name, "match_on")):
                categories.append(values)
            else:
                amounts[name] = values
            if not np.fmax.reduce(values) > np.fmin.reduce(values):
                raise EarthtallyError(
                    f'"{name}" is constant or empty, so it cannot be in {self.audit.key("match_on")}.'
                )
        return amounts, categories

    def errors(self) -> dict[str, np.ndarray]:
        """Of the outcomes in `outcome_se`, by their names in lower case."""
        found = {}
        for outcome, given in self.audit.outcome_se.items():
            field = f"outcome_se.{outcome}"
            own = self.numbers(given, field) if isinstance(given, str) else np.full(self.located.height, given)
            if (own < 0).any() or np.isnan(own).all():
                raise EarthtallyError(f'{self.table.name}: "{given}" is empty or negative ({self.audit.key(field)}).')
            found[outcome.casefold()] = own
        return found

    def groups(self) -> list[Membership]:
        found = {each.name: each for spelled in self.audit.groups for each in self._groups(spelled)}
        for name, group in found.items():
            for side, word in ((1, "No"), (0, "Every")):
                if not (group.values == side).any():
                    raise EarthtallyError(f'{word} place is in the group "{name}" ({self.audit.key("groups")}).')
        return list(found.values())

    def _groups(self, spelled: str) -> list[Membership]:
        (name, sign, value), key = _split(spelled), self.audit.key("groups")
        if self.table.find(spelled):  # A column may have a name such as "age>65".
            name, sign = spelled, ""
        if sign == "=":
            column = self.table.column(name, key)
            codes = self._per_place(groups.categories(self.table.answers(column)), column)
            tested = {_split(other)[2] for other in self.audit.groups}
            return [groups.with_value(spelled, codes, self.text(name, "groups"), tested, key)]
        if sign == ">":
            return [groups.above(spelled, f"with {name} above {value}", self.numbers(name, "groups"), float(value))]
        if self._holds_categories(name, "groups"):
            return groups.each_category(name, self.text(name, "groups"), key)
        return groups.of_numbers(name, self.numbers(name, "groups"), key)

    def _own_numbers(self, name: str) -> np.ndarray | None:
        """The target and the coordinates, which may come from another file than the table."""
        if self.survey and name.casefold() == self.survey.target.casefold():
            return self.located["target"].to_numpy()
        for axis, usual in (("lon", USUAL_LON), ("lat", USUAL_LAT)):
            if name.casefold() in {*usual[:3], (getattr(self.audit, axis) or axis).casefold()}:
                values = self.located[axis].to_numpy()
                return unbroken(values) if axis == "lon" else values
        return None

    def _holds_categories(self, name: str, field: str) -> bool:
        """Words, or three or more codes that all have labels. Among households, those are averaged like numbers."""
        if self._own_numbers(name) is not None:
            return False
        column = self.table.column(name, self.audit.key(field))
        codes = set(self.table.text(column).drop_nulls().unique())
        if len(codes) > 2 and codes <= self.table.contents.labels.get(column, {}).keys():
            ids = self._ids
            return pl.DataFrame({"id": ids, "code": self.table.text(column)}).drop_nulls().n_unique() <= ids.n_unique()
        return self.table.holds_words(column)

    @property
    def _ids(self) -> pl.Series:
        names = self.survey.id if self.survey and not self.audit.id else [self.audit.id or ""]
        return cluster_ids(self.table, names, self.audit.key("id"))

    @property
    def _has_households(self) -> bool:
        return bool(self.survey and self.survey.households and not self.audit.table)

    def _per_place(self, values: pl.Series, column: str) -> pl.Series:
        rows = pl.DataFrame({"cluster_id": self._ids, "value": values})
        if self._has_households:
            rows = rows.drop_nulls().unique()
            if (mixed := rows.filter(pl.col("cluster_id").is_duplicated())["cluster_id"]).len():
                raise EarthtallyError(f'{self.table.name}: "{column}" differs within the cluster "{mixed.min()}".')
        return self._in_order(rows)["value"]

    def _in_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self.located.join(rows, left_on="unit_id", right_on="cluster_id", how="left", maintain_order="left")


def read_outcomes(audit: Audit) -> Places:
    """The places, with the columns that predictions are made from or given in."""
    given = [column for columns in audit.predictions.values() for column in columns]
    for_models = filter(None, [audit.nightlights, audit.region, audit.population])
    return _read_places(audit, None, [*(audit.outcomes or []), *audit.predictions, *audit.rasters, *given, *for_models])


def read_groups(audit: Audit, survey: Survey | None) -> Places:
    """The places, with the columns that group and match them."""
    errors = [each for each in audit.outcome_se.values() if isinstance(each, str)]
    return _read_places(
        audit, survey, [*errors, *audit.match_on, *(_split(group)[0] for group in audit.groups), *audit.groups]
    )


def _read_places(audit: Audit, survey: Survey | None, columns: list[str]) -> Places:
    names = [*columns, audit.id] if audit.id else columns
    surveyed = read_survey_table(survey, others=[] if audit.table else names) if survey else None
    needed = [*map(named, names), *([] if survey else place_columns(audit.lon, audit.lat))]
    table = Table.read(audit.table, Wanted(needed, named(DHS_FIX_SOURCE))) if audit.table else surveyed
    assert table
    if audit.table:
        table.unique_ids(table.column(audit.id, audit.key("id")))
    households = read_households(survey, surveyed) if survey and surveyed and survey.households else None
    if survey and surveyed:
        located = read_clusters(survey, surveyed).select("lon", "lat", "target", unit_id="cluster_id")
    else:
        ids = table.ids(table.column(audit.id, audit.key("id")))
        located = table.locations(audit.lon, audit.lat, audit.key()).with_columns(unit_id=ids)
    if (placed := located.drop_nulls("lon")).is_empty():
        raise EarthtallyError(f"No place in {table.name} has a location ({audit.key()}).")
    return Places(audit, table, placed.sort("unit_id"), survey, households)


def _split(group: str) -> tuple[str, str, str]:
    """The column, the sign if there is one, and the value."""
    if above := re.fullmatch(r"([^=]+?)\s*>\s*(-?\d+\.?\d*)\s*", group):
        return above[1].strip(), ">", above[2]
    name, sign, value = group.partition("=")
    return name.strip(), sign, value.strip()
