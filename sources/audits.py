"""An audit's table as checked arrays, in id order, so that the order of its rows changes nothing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.errors import EarthtallyError, suggest
from ..core.ground import unbroken
from .sections import Audit, Survey
from .surveys import cluster_means, read_clusters
from .tables import USUAL_LAT, USUAL_LON, Table


@dataclass(frozen=True)
class Places:
    """The located places of an audit. With a survey of households, its clusters."""

    audit: Audit
    table: Table
    located: pl.DataFrame
    """Columns unit_id, lon and lat; with a survey, its target too."""
    survey: Survey | None = None

    def numbers(self, name: str, field: str) -> np.ndarray:
        if self.survey and name.casefold() == self.survey.target.casefold():
            return self.located["target"].to_numpy()
        for axis, usual in (("lon", USUAL_LON), ("lat", USUAL_LAT)):
            if name.casefold() in {*usual[:3], (getattr(self.audit, axis) or axis).casefold()}:
                values = self.located[axis].to_numpy()
                return unbroken(values) if axis == "lon" else values
        column = self.table.column(name, self.audit.key(field))
        if self._has_households and self.survey:
            return self._in_order(cluster_means(self.survey, self.table, column))["value"].to_numpy()
        return self._per_place(self.table.numbers(column), column).to_numpy()

    def text(self, name: str, field: str) -> pl.Series:
        column = self.table.column(name, self.audit.key(field))
        return self._per_place(self.table.text(column), column)

    def covariates(self) -> dict[str, np.ndarray]:
        found = {name: self.numbers(name, "match_on") for name in self.audit.match_on}
        for name, values in found.items():
            if len(np.unique(values[np.isfinite(values)])) < 2:
                raise EarthtallyError(
                    f'"{name}" is constant or empty, so it cannot be in {self.audit.key("match_on")}.'
                )
        return found

    def group(self, spelled: str) -> tuple[str, np.ndarray]:
        """A phrase for the group, and each place's membership: 1, 0, or NaN where unknown."""
        name, equals, wanted = (part.strip() for part in spelled.partition("="))
        hint = ""
        if equals:
            values = self.text(name, "groups")
            is_equal = values.str.to_lowercase() == wanted.lower()
            as_numbers = values.cast(pl.Float64, strict=False) == pl.Series([wanted]).cast(pl.Float64, strict=False)
            membership = (is_equal | as_numbers.fill_null(False)).cast(pl.Float64).to_numpy()
            phrase, hint = f"where {name} is {wanted}", suggest(wanted, values.drop_nulls().unique().sort())
        else:
            numbers = self.numbers(name, "groups")
            seen = np.unique(numbers[np.isfinite(numbers)])
            edge = seen[0] if len(seen) == 2 else np.nanmedian(numbers) if len(seen) else np.nan
            membership = np.where(np.isfinite(numbers), numbers > edge, np.nan)
            phrase = f"where {name} is {seen[1]:g}" if len(seen) == 2 else f"with {name} above its median"
        for side, word in ((1, "No"), (0, "Every")):
            if not (membership == side).any():
                raise EarthtallyError(
                    f'{word} place is in the group "{spelled}" ({self.audit.key("groups")}). {hint * side}'
                )
        return phrase, membership

    @property
    def _has_households(self) -> bool:
        return bool(self.survey and self.survey.households and not self.audit.table)

    def _per_place(self, values: pl.Series, column: str) -> pl.Series:
        name = self.audit.id or (self.survey.id if self.survey else None)
        rows = pl.DataFrame(
            {"cluster_id": self.table.cells[self.table.column(name, self.audit.key("id"))], "value": values}
        )
        if self._has_households:
            rows = rows.drop_nulls().unique()
            if (mixed := rows.filter(pl.col("cluster_id").is_duplicated())["cluster_id"]).len():
                raise EarthtallyError(f'{self.table.name}: "{column}" differs within the cluster "{mixed.min()}".')
        return self._in_order(rows)["value"]

    def _in_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self.located.join(rows, left_on="unit_id", right_on="cluster_id", how="left", maintain_order="left")


def read_places(audit: Audit, survey: Survey | None) -> Places:
    surveyed = Table.read(survey.table) if survey else None
    table = Table.read(audit.table) if audit.table else surveyed
    assert table
    if audit.table:
        column = table.column(audit.id, audit.key("id"))
        if (repeated := ~table.ids(column).is_first_distinct()).any():
            raise table.fault(column, repeated, "a duplicate id")
    if survey and surveyed:
        located = read_clusters(survey, surveyed).select("lon", "lat", "target", unit_id="cluster_id")
    else:
        ids = table.ids(table.column(audit.id, audit.key("id")))
        located = table.locations(audit.lon, audit.lat, audit.key()).with_columns(unit_id=ids)
    if (placed := located.drop_nulls("lon")).is_empty():
        raise EarthtallyError(f"No place in {table.name} has a location ({audit.key()}).")
    return Places(audit, table, placed.sort("unit_id"), survey)
