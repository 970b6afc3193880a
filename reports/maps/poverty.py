"""The map of a survey's districts. It is made of districts alone, and so places no cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import shapely

from ..answers.poverty import units_of_means
from ..views import Views
from ..wording import PERCENT, WHOLE, Units, counted
from .districts import Districts, equal_area_crs, middle_of
from .ranking import NO_ESTIMATE, Entry, Ranking, Shading

MIN_DIRECT_CLUSTERS = 2
"""With fewer, the survey's own figure would be one cluster's."""


@dataclass(frozen=True)
class Measure:
    """A figure of each district, and the columns of poverty_areas that hold it."""

    title: str
    columns: tuple[str, str, str]
    """The estimate, and the two ends of its interval."""
    units: Units
    factor: float = 1
    own_column: str | None = None
    """The survey's own figure."""
    darker_is_higher: bool = True

    def of(self, row: dict[str, Any]) -> list[float]:
        return [self.factor * row[column] for column in self.columns]

    def in_words(self, row: dict[str, Any]) -> str:
        value, low, high = self.of(row)
        return f"{self.units(value)} ({self.units.span(low, high)})"

    def surveys_own(self, row: dict[str, Any]) -> str:
        if not row["n_clusters"]:
            return "Not surveyed"
        if row["n_clusters"] < MIN_DIRECT_CLUSTERS:
            return "Too few places"
        value, low, high = (row[f"{self.own_column}{end}"] for end in ("", "_low", "_high"))
        if value is None:
            return "No figure"
        span = "" if low is None else f" ({self.units.span(self.factor * low, self.factor * high)})"
        return self.units(self.factor * value) + span


RATE = Measure(
    "Share of people who are poor",
    ("poverty_rate", "poverty_rate_low", "poverty_rate_high"),
    PERCENT,
    100,
    "direct_rate",
)
NUMBER = Measure("Number of poor people", ("n_poor", "n_poor_low", "n_poor_high"), WHOLE)


def measures_of(views: Views, survey: str) -> list[Measure]:
    """The one that ranks the districts comes first."""
    areas, target = views.areas(survey), views.target(survey)
    if areas["poverty_rate"].count():
        return [RATE, NUMBER] if areas["n_poor"].count() else [RATE]
    columns, units = ("predicted", "low", "high"), units_of_means(areas)
    return [Measure(f"Average {target.name}", columns, units, 1, "direct", target.higher_is_poorer)]


@dataclass(frozen=True)
class PovertyMap:
    districts: Districts
    rankings: list[Ranking]
    centre: tuple[float, float]

    @classmethod
    def of(cls, views: Views, survey: str) -> "PovertyMap | None":
        """None unless the survey has estimates for areas with outlines."""
        rows = views.rows("poverty_areas", survey=survey, is_headline=True).drop_nulls("geometry")
        if not rows["rank"].count():
            return None
        rows = rows.sort("rank", "area_name", nulls_last=True)
        outlines = np.asarray(shapely.from_wkb(rows["geometry"].to_numpy()))
        centre, measures = middle_of(outlines), measures_of(views, survey)
        districts = Districts.of(rows["area_name"].to_list(), outlines, equal_area_crs(*centre))
        return cls(districts, [_ranking(rows, measure, measures) for measure in measures], centre)

    def for_page(self) -> dict[str, Any]:
        return {
            "bounds": self.districts.bounds.round().tolist(),
            "districts": self.districts.for_page(),
            "rankings": [ranking.for_page() for ranking in self.rankings],
            "noEstimate": NO_ESTIMATE,
        }


def _ranking(areas: pl.DataFrame, measure: Measure, measures: list[Measure]) -> Ranking:
    rows = areas.drop("geometry").with_row_index().drop_nulls(["rank", *measure.columns])
    rows = rows.sort(measure.columns[0], descending=measure.darker_is_higher, maintain_order=True)
    entries = []
    for row in rows.to_dicts():
        value, low, high = measure.of(row)
        text, span = measure.units(value), measure.units.span(low, high)
        entries.append(Entry(row["index"], value, low, high, text, span, _facts(row, measures, rows.height)))

    shading = Shading.of(np.array([entry.value for entry in entries]), measure.units, measure.darker_is_higher)
    legend = list(zip(shading.colours, shading.labels, strict=True))[:: -1 if measure.darker_is_higher else 1]
    if rows.height < areas.height:
        legend.append((NO_ESTIMATE, "No estimate"))
    return Ranking(measure.title, entries, shading, legend)


def _facts(row: dict[str, Any], measures: list[Measure], ranked: int) -> list[tuple[str, str]]:
    leading, *others = measures
    own = leading.surveys_own(row)
    if row["n_clusters"] >= MIN_DIRECT_CLUSTERS:
        own += f", from {counted(row['n_clusters'], 'place')}"
    facts = [(leading.title, leading.in_words(row)), ("The survey alone", own)]
    facts += [(measure.title, measure.in_words(row)) for measure in others if row[measure.columns[0]] is not None]
    facts.append(("Rank, poorest first", f"{row['rank']:,} of {ranked:,} ({rank_span(row)})"))
    if row["population"] is not None:
        facts.append(("People", WHOLE(row["population"])))
    return facts


def rank_span(row: dict[str, Any]) -> str:
    return WHOLE.span(row["rank_low"], row["rank_high"])
