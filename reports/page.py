"""The report: one offline HTML page."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from ..core.version import VERSION
from . import destruction, detection, fairness, poverty, poverty_maps
from .canvas import render
from .findings import findings
from .pictures import picture
from .views import Views

MAX_TABLE_ROWS = 80


@dataclass(frozen=True)
class Imagery:
    """What the views do not hold: pixels, read for the page by whoever asks for it."""

    windows: dict[tuple[str, str], list[detection.SampleWindow] | None] = field(default_factory=dict)
    """None for imagery that must not be shown."""
    crops: dict[str, list[destruction.PatchCrop]] = field(default_factory=dict)


def report_html(title: str, views: Views, imagery: Imagery) -> str:
    late = views.query("""
        SELECT table_name, state, count(*) AS partitions,
            -- Other reasons may name a cell or an image, or quote a row of a survey.
            min(if(reason SIMILAR TO '[a-z_, ]+ changed|not made yet', reason, 'see earthtally status')) AS reason
        FROM partitions WHERE state <> 'fresh' AND table_name <> 'report' GROUP BY ALL ORDER BY ALL
    """)
    sites = {*views.names("destruction_panel", "site"), *views.names("destruction_timeline", "site")}
    sections = {
        "Detection": [_detector(views, name, imagery) for name in views.names("detectors", "detector")],
        "Poverty": [_survey(views, name) for name in views.names("poverty_scores", "survey")],
        "Fairness": [_audit(views, name) for name in views.names("fairness_gaps", "audit")],
        "Destruction": [_site(views, name, imagery) for name in sorted(sites)],
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["cell"] = _cell
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    made = f"Made on {datetime.date.today()} by earthtally {VERSION}."
    return template.render(title=title, made=made, late=_table("", late), findings=findings(views), sections=sections)


def is_ours(page: bytes) -> bool:
    """Whether a file is a report, or what a crash left of one."""
    marks = (b'<meta name="generator" content="earthtally">', b'<p class="limit">Made by earthtally.', b"\0" * 64)
    return not page.strip() or any(mark in page for mark in marks)


def _detector(views: Views, name: str, imagery: Imagery) -> dict[str, Any]:
    figures = [("Scores by class", render(detection.class_scores, views, name))]
    for source in views.query("SELECT DISTINCT imagery FROM coverage WHERE detector = ? ORDER BY 1", name)["imagery"]:
        windows = render(detection.sample_windows, imagery.windows.get((source, name)) or [])
        figures.insert(0, (f"Sample windows of {source}, with the boxes that count", windows))
        figures.append((f"Coverage of {source}", render(detection.coverage, views, source, name)))
    query = """
        SELECT imagery, class_name, CAST(sum(n_objects) AS BIGINT) AS objects, sum(n_objects) / sum(area_km2) AS per_km2
        FROM object_counts WHERE detector = ? GROUP BY ALL ORDER BY imagery, objects DESC, class_name
    """
    withheld = [
        source for (source, detector), windows in imagery.windows.items() if detector == name and windows is None
    ]
    notes = [
        f"No pixels of {source} are shown, since they could show where a survey's clusters are." for source in withheld
    ]
    return _part(name, figures, [_table("Objects counted", views.query(query, name))]) | {"notes": notes}


def _survey(views: Views, name: str) -> dict[str, Any]:
    drawn = {
        "The areas, and how sure each estimate is": poverty_maps.area_map,
        "The poorest areas, with 90% intervals": poverty_maps.ranked_areas,
        "What the features alone say of each box": poverty_maps.box_map,
        "Observed against predicted: points on the line are predicted exactly": poverty.observed_and_predicted,
        "SHAP summary: each dot is a cluster, and dots to the right raise its prediction": poverty.shap_summary,
        "Dependence: how the mean effect of each leading feature changes with its value": poverty.dependence,
        "Importance and ablation": poverty.importance_and_ablation,
        "Threshold sweep": poverty.threshold_sweep,
    }
    scores = views.rows("poverty_scores", survey=name).pivot("model", index="feature_set", values="r2")
    tables = [
        _table("Areas, poorest first", _areas(views.areas(name))),
        _table("Held-out R² of each model. The best of many flatters, so the headline is fixed in advance.", scores),
    ]
    return _part(name, [(caption, render(draw, views, name)) for caption, draw in drawn.items()], tables)


def _areas(areas: pl.DataFrame) -> pl.DataFrame:
    """The survey's own figure is left out where so few clusters make it that it would be theirs."""
    is_shown = pl.col("n_clusters") >= poverty_maps.MIN_DIRECT_CLUSTERS
    figures = areas.select(
        "rank",
        area="area_name",
        rank_could_be=pl.format("{} to {}", "rank_low", "rank_high"),
        percent_poor=100 * pl.col("poverty_rate"),
        percent_from=100 * pl.col("poverty_rate_low"),
        percent_to=100 * pl.col("poverty_rate_high"),
        percent_in_survey=pl.when(is_shown).then(100 * pl.col("direct_rate")),
        number_poor=pl.col("n_poor"),
        mean="predicted",
        mean_from="low",
        mean_to="high",
        mean_in_survey=pl.when(is_shown).then("direct"),
        clusters="n_clusters",
    )
    figures = figures.with_columns(pl.col("^percent_.*$", "number_poor").round().cast(pl.Int64))
    return figures.select(column for column in figures if column.count())


def _audit(views: Views, name: str) -> dict[str, Any]:
    figures = [
        (
            "Gaps in prediction error. A hollow dot marks groups that cannot be compared.",
            render(fairness.gaps, views, name),
        ),
        ("Balance before and after matching, in each covariate's worst test", render(fairness.balance, views, name)),
    ]
    rows = views.rows("fairness_gaps", audit=name).select(
        verdict="summary", predicted_alike="calibration_summary", cost="cost_summary"
    )
    return _part(name, figures, [_table("Every test in words", rows, is_folded=True)])


def _site(views: Views, name: str, imagery: Imagery) -> dict[str, Any]:
    drawn = {
        "Precision and recall of both stages": destruction.precision_recall,
        "Timeline": destruction.timeline,
        "Event study": destruction.event_study,
    }
    districts = _table("Districts, worst hit first, with 90% intervals", _districts(views.districts(name)))
    part = _part(name, [(caption, render(draw, views, name)) for caption, draw in drawn.items()], [districts])
    reasons = views.rows("event_study", site=name)["reason"].drop_nulls().unique()
    return part | {
        "notes": [f"There is no event study: {reason}" for reason in reasons],
        "frames": [(date, picture(image, "png")) for date, image in destruction.score_maps(views, name)],
        "crops": [(crop, picture(crop.before), picture(crop.after)) for crop in imagery.crops.get(name, [])],
    }


def _districts(districts: pl.DataFrame) -> pl.DataFrame:
    figures = districts.select(
        district="area_name",
        by="date",
        buildings_destroyed="buildings_destroyed",
        range_from="buildings_low",
        range_to="buildings_high",
        of_buildings="n_buildings",
        people_who_lived_there="people",
        percent_seen=100 * pl.col("share_observed"),
    )
    figures = figures.with_columns(pl.col(pl.Float64).round().cast(pl.Int64))
    return figures.select(column for column in figures if column.count())


def _part(name: str, figures: list[tuple[str, str | None]], tables: list[dict[str, Any]]) -> dict[str, Any]:
    shown = [(caption, image) for caption, image in figures if image]
    return {"name": name, "figures": shown, "tables": tables, "notes": [], "frames": [], "crops": []}


def _table(caption: str, rows: pl.DataFrame, is_folded: bool = False) -> dict[str, Any]:
    columns = [(name.replace("_", " "), kind.is_numeric()) for name, kind in rows.schema.items()]
    hidden = max(0, rows.height - MAX_TABLE_ROWS)
    return {
        "caption": caption,
        "columns": columns,
        "rows": rows.head(MAX_TABLE_ROWS).rows(),
        "more": hidden,
        "folded": is_folded,
    }


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
