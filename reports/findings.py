"""What a study found, in plain sentences, each with its limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from .views import Views

CLASSES_NAMED = 3
DISTRICTS_NAMED = 3
INDEX_NEGATIVE_SHARE = 0.05


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    limit: str


def findings(views: Views) -> list[Finding]:
    return [*_detection(views), *_poverty(views), *_fairness(views), *_destruction(views)]


def _detection(views: Views) -> Iterator[Finding]:
    query = """
        SELECT imagery, detector, sum(area_m2) / 1e6 AS km2, sum(skipped_m2) / 1e6, any_value(counts.n) AS n, min_score
        FROM coverage
        JOIN detectors USING (detector)
        LEFT JOIN (SELECT imagery, detector, count(*) AS n FROM counted_objects GROUP BY ALL) AS counts
            USING (imagery, detector)
        GROUP BY ALL ORDER BY ALL
    """
    for imagery, detector, km2, skipped, count, min_score in views.query(query).rows():
        text = f"The detector {detector} counts {count or 0:,} objects in {km2:,.2f} km² of {imagery}"
        text += f", at a score of {min_score:g} or more."
        totals = views.rows("object_totals", imagery=imagery, detector=detector).drop_nulls("low")
        for row in totals.sort("estimated", descending=True, maintain_order=True).head(CLASSES_NAMED).to_dicts():
            claim = "There are" if row["is_calibrated"] else "A full scan would count"
            text += f" {claim} about {row['estimated']:,.0f} of the class {row['class_name']}"
            text += f" (90% interval {row['low']:,.0f} to {row['high']:,.0f})."
        limit = "The count is uncalibrated, since the study gives it no test labels. Its threshold may leave out most "
        limit += "objects: compare its boxes with what you see in the imagery."
        for row in views.rows("detector_scores", detector=detector, class_name="all").drop_nulls("ap50").to_dicts():
            found = f"finds {row['recall_at_min_score']:.0%} of an average class (AP50 {row['ap50']:.2f})"
            limit = f"On labelled {row['scored_on']} ground it {found}. It may do worse on other ground."
        if skipped:
            limit += f" It ran on {1 - skipped / km2:.0%} of the ground."
        yield Finding("Detection", text, limit)


def _poverty(views: Views) -> Iterator[Finding]:
    for row in views.rows("poverty_scores", is_headline=True).to_dicts():
        if (areas := views.areas(row["survey"])).height:
            yield _areas(row["survey"], areas)
        yield _model(row, views)


def _areas(survey: str, areas: pl.DataFrame) -> Finding:
    poorest = areas.row(0, named=True)
    text = f"In {survey}, the poorest of {areas.height:,} areas is probably {poorest['area_name']}"
    if areas.height == 1:
        text = f"In {survey}, one area is estimated, {poorest['area_name']}"
    if poorest["poverty_rate"] is None:
        interval = f"90% interval {poorest['low']:,.2f} to {poorest['high']:,.2f}"
        text += f", with a mean of {poorest['predicted']:,.2f} ({interval})."
    else:
        interval = f"90% interval {poorest['poverty_rate_low']:.0%} to {poorest['poverty_rate_high']:.0%}"
        text += f", where {poorest['poverty_rate']:.0%} of people are poor ({interval})."
    if rivals := areas.filter(rank_low=1).height - 1:
        text += f" {rivals:,} more could be the poorest."
    if areas["n_poor"].count():
        poor, people = areas["n_poor"].sum(), areas["population"].sum()
        text += f" In all, about {poor:,.0f} of {people:,.0f} people are poor."

    limits = [poorest["why_no_rate"] and f"There is no poverty rate. {poorest['why_no_rate']}"]
    if unsampled := areas.filter(n_clusters=0).height:
        limits.append(f"The survey has no cluster in {unsampled:,} of the areas, so their intervals are wider.")
    if poorest["weighted_by"] != "population":
        limits.append("The study does not say where people live, so there is no number of poor.")
    if areas["is_benchmarked"].any():
        limits.append("The areas together agree with the survey's national figures.")
    else:
        limits.append("The map is not of all the survey's ground and time, so its level is not tied to the survey's.")
    return Finding("Poverty", text, " ".join(filter(None, limits)))


def _model(row: dict[str, Any], views: Views) -> Finding:
    model = f"In {row['survey']}, the model ({row['model']}, on the features {row['feature_set']})"
    text = f"{model} explains {row['r2']:.0%} of the differences among {row['n']:,} clusters that it had not seen"
    text += (
        f" (90% interval {max(row['r2_low'], 0):.0%} to {row['r2_high']:.0%})." if row["r2_low"] is not None else "."
    )
    if row["r2"] <= 0:
        text = f"{model} predicts {row['n']:,} unseen clusters no better than their average does."
    for reached in views.rows("targeting", **views.headline(row["survey"]), budget_share=0.2)["share_reached"]:
        text += f" Aid for the fifth that it ranks poorest would reach {reached:.0%} of the truly poorest fifth."

    clusters = views.rows("clusters", survey=row["survey"])
    limit = f"Choosing at random would reach 20%. Its 90% intervals hold {row['interval_coverage']:.0%} of clusters."
    limit += f" A higher {row['target_name'] or 'value'} is taken to mean {row['higher_is'] or 'richer'}."
    if (clusters["target"] < 0).sum() > INDEX_NEGATIVE_SHARE * clusters.height:
        limit += " It is an index: its values rank places, and have no unit."
    if left_out := clusters["excluded"].count():
        limit += f" {left_out:,} clusters could not be used."
    return Finding("Poverty", text, limit + " It describes places, not households.")


def _fairness(views: Views) -> Iterator[Finding]:
    for audit in views.names("fairness_gaps", "audit"):
        rows = views.rows("fairness_gaps", audit=audit)
        order = [~pl.col("is_headline"), ~pl.col("is_biased"), ~pl.col("is_comparable"), "bias_p_value", "p_value"]
        lead = rows.sort(order, nulls_last=True).row(0, named=True)
        text = f"In the audit {audit}, {rows['is_biased'].sum()} of {rows.height} tests show bias. "
        text += f"{lead['summary']} {lead['cost_summary'] or ''}"
        unlike = rows.height - rows["is_comparable"].sum()
        limit = f"In {unlike} tests the groups cannot be compared. " if unlike else ""
        limit += "Where no bias is shown, one may still lie anywhere in the range that is given."
        yield Finding("Fairness", text, limit)


def _destruction(views: Views) -> Iterator[Finding]:
    for site in views.names("destruction_timeline", "site"):
        rows = views.rows("destruction_timeline", site=site)
        counted = rows.filter(pl.any_horizontal(pl.col("buildings_destroyed", "estimated_destroyed").is_not_null()))
        row = (counted if counted.height else rows).row(-1, named=True)
        text = f"In {site} by {row['date']}, {_destroyed(row)}{_worst_hit(views.districts(site))}"
        if row["n_flagged"] is not None:
            text += f" {row['n_flagged']:,} of the {row['n_observed']:,} patches seen that day are flagged."
        yield Finding("Destruction", text, _limit_of_flags(row))


def _destroyed(row: dict[str, Any]) -> str:
    things, names = "buildings", ("buildings_destroyed", "buildings_low", "buildings_high")
    if row[names[0]] is None:
        things, names = "patches", ("estimated_destroyed", "low", "high")
    count, low, high = (row[name] for name in names)
    if count is None:
        return "nothing can be counted yet: that takes an assessment, or verdicts from its page in the lake's review/."
    text = f"{count:,.0f} {things} are known to be destroyed"
    if not row["is_known"]:
        text = f"about {count:,.0f} {things} are destroyed (90% interval {low:,.0f} to {high:,.0f})"
    return text + ("." if row["people"] is None else f", where about {row['people']:,.0f} people lived.")


def _worst_hit(districts: pl.DataFrame) -> str:
    if districts.height < 2:
        return ""
    named = []
    for row in districts.filter(pl.col("buildings_destroyed") >= 1).head(DISTRICTS_NAMED).to_dicts():
        count = f"{row['buildings_destroyed']:,.0f}"
        if not row["is_known"]:
            count = f"about {count}; {row['buildings_low']:,.0f} to {row['buildings_high']:,.0f}"
        named.append(f"{row['area_name']} ({count})")
    return f" Most buildings are destroyed in {', then '.join(named)}." if named else ""


def _limit_of_flags(row: dict[str, Any]) -> str:
    if row["n_observed"] is None:
        return "The site has no images, so this is what its assessments found."
    limit = "Unvalidated: the site has no test labels of both kinds, so any flags may be far off."
    if row["is_validated"]:
        right = "nothing was flagged" if row["precision"] is None else f"{row['precision']:.0%} of flags were right"
        limit = f"On test ground {right}, and {row['recall'] or 0:.0%} of destroyed patches were flagged."
    return limit + " A person should verify flags, and later images revise the last two dates."
