"""The report's tables. Every cell is already text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from .answers.destruction import Count
from .answers.fairness import verdicts
from .maps.poverty import measures_of, rank_span
from .views import Views
from .wording import MODELS, WHOLE, Units, capitalised, day, features_in_words

MOST_ROWS = 1000
Row = Mapping[str, str | None]


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[str]
    rows: list[list[str]]
    left_out: int

    @classmethod
    def of(cls, caption: str, rows: Sequence[Row]) -> "Table":
        """A column that is empty throughout is dropped."""
        columns = [column for column in (rows[0] if rows else []) if any(row[column] for row in rows)]
        cells = [[row[column] or "–" for column in columns] for row in rows[:MOST_ROWS]]
        return cls(caption, columns, cells, len(rows) - len(cells))


def poverty_districts(views: Views, survey: str) -> Table:
    areas, rows = views.areas(survey).drop("geometry"), []
    measures = measures_of(views, survey) if areas.height else []
    for area in areas.to_dicts():
        row = {"District": area["area_name"], "Rank": f"{area['rank']:,} ({rank_span(area)})"}
        row |= {each.title: each.in_words(area) if area[each.columns[0]] is not None else None for each in measures}
        row |= {"The survey alone": measures[0].surveys_own(area), "Places surveyed": WHOLE(area["n_clusters"])}
        rows.append(row | {"People": _whole(area["population"])})
    return Table.of("Every district, poorest first, with ranges", rows)


def poverty_scores(views: Views, survey: str) -> Table:
    scores = views.rows("poverty_scores", survey=survey)
    models = [model for model in MODELS if model in scores["model"]]
    rows = []
    for (name,), own in scores.group_by("feature_set", maintain_order=True):
        r2 = dict(own.select("model", "r2").rows())
        rows.append(
            {"Features": features_in_words(str(name))} | {capitalised(MODELS[m]): _score(r2.get(m)) for m in models}
        )
    return Table.of("Held-out R² of each model. The best of many flatters, so the headline is fixed in advance.", rows)


def site_districts(views: Views, site: str) -> Table:
    districts = views.districts(site).drop("geometry")
    rows = [
        {
            "District": row["area_name"],
            "Buildings destroyed": _count(Count.of(row)),
            "Buildings in all": _whole(row["n_buildings"]),
            "People who lived in them": _whole(row["people"]),
            "Ground seen": _share(row["share_observed"]),
        }
        for row in districts.to_dicts()
    ]
    return Table.of(f"Every district by {day(districts['date'][0])}, worst hit first" if rows else "", rows)


def site_dates(views: Views, site: str) -> Table:
    rows = []
    for row in views.rows("destruction_timeline", site=site).to_dicts():
        count = Count.of(row)
        rows.append(
            {
                "Date": day(row["date"]) + (" (provisional)" if row["is_provisional"] else ""),
                "Buildings destroyed": _count(count) if count and count.things == "building" else None,
                "Patches destroyed": _count(count) if count and count.things == "patch" else None,
                "People who lived in them": _whole(row["people"]),
                "Ground seen": _share(row["share_observed"]),
            }
        )
    return Table.of("Every date", rows)


def site_scores(views: Views, site: str) -> Table:
    rows = [
        {
            "Stage": "Network" if row["stage"] == "cnn" else "Smoothed",
            "Average precision": _score(row["ap"]),
            "By chance": _score(row["share_destroyed"]),
            "AUC": _score(row["auc"]),
            "Precision": _share(row["precision"]),
            "Recall": _share(row["recall"]),
        }
        for row in views.rows("destruction_scores", site=site).drop_nulls("ap").to_dicts()
    ]
    return Table.of("Scores on test patches", rows)


def fairness_verdicts(views: Views, audit: str) -> Table:
    rows = [
        {
            "Map": each.map,
            "Of": each.row["outcome"],
            "Group": capitalised(each.group),
            "Verdict": each.word,
            "Their figure is": each.shift,
            "Their poorest that aid would miss": each.missed,
            "The others' that it would": each.missed_of_others,
        }
        for each in verdicts(views, audit)
    ]
    return Table.of("Each map and group", rows)


def fairness_sentences(views: Views, audit: str) -> Table:
    names, rows = views.audited_maps(), []
    columns = {"Verdict": "summary", "Places predicted alike": "calibration_summary", "Cost": "cost_summary"}
    for row in views.rows("fairness_gaps", audit=audit).sort(~pl.col("is_headline"), maintain_order=True).to_dicts():
        model: str = row["model"]
        rows.append(
            {title: (row[name] or "").replace(model, names.get(model, model)) for title, name in columns.items()}
        )
    return Table.of("Every test in full", rows)


def objects(totals: pl.DataFrame) -> Table:
    rows = []
    for row in totals.to_dicts():
        span = "" if row["low"] is None else f" ({WHOLE.span(row['low'], row['high'])})"
        rows.append(
            {
                "Class": row["class_name"],
                "Estimate": WHOLE(row["estimated"]) + span,
                "Seen by the detector": WHOLE(row["n_objects"]),
                "In each km²": Units(1)(row["estimated"] / row["area_km2"]),
                "Allows for misses": "Yes" if row["is_calibrated"] else "No",
            }
        )
    return Table.of("Every class", rows)


def _count(count: Count | None) -> str | None:
    return count and WHOLE(count.estimate) + ("" if count.is_known else f" ({WHOLE.span(count.low, count.high)})")


def _whole(value: float | None) -> str | None:
    return None if value is None else WHOLE(value)


def _share(value: float | None) -> str | None:
    return None if value is None else f"{value:.0%}"


def _score(value: float | None) -> str | None:
    return None if value is None else Units(2)(value)
