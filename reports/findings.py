"""What a study found, in plain sentences, each with its limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from .views import Views


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    limit: str


def findings(views: Views) -> list[Finding]:
    return [*_detection(views), *_poverty(views), *_fairness(views), *_destruction(views)]


def _detection(views: Views) -> Iterator[Finding]:
    query = """
        SELECT imagery, detector, sum(area_m2) / 1e6 AS km2, any_value(counts.n) AS n, min_score
        FROM coverage
        JOIN detectors USING (detector)
        LEFT JOIN (SELECT imagery, detector, count(*) AS n FROM counted_objects GROUP BY ALL) AS counts
            USING (imagery, detector)
        GROUP BY ALL ORDER BY ALL
    """
    for imagery, detector, km2, count, min_score in views.query(query).rows():
        text = f"The detector {detector} counts {count or 0:,} objects in {km2:,.2f} km² of {imagery}"
        text += f", at a score of {min_score:g} or more."
        limit = "Its accuracy is unmeasured, since the study gives it no test labels. That threshold was not chosen "
        limit += "for it, and may leave out most objects: compare its boxes with what you see in the imagery."
        for row in views.rows("detector_scores", detector=detector, class_name="all").drop_nulls("ap50").to_dicts():
            found = f"finds {row['recall_at_min_score']:.0%} of an average class (AP50 {row['ap50']:.2f})"
            limit = f"On labelled {row['scored_on']} ground it {found}. It may do worse on other ground."
        yield Finding("Detection", text, limit)


def _poverty(views: Views) -> Iterator[Finding]:
    for row in views.rows("poverty_scores", is_headline=True).to_dicts():
        model = f"In {row['survey']}, the model ({row['model']}, on the features {row['feature_set']})"
        text = f"{model} explains {row['r2']:.0%} of the differences among {row['n']:,} clusters that it had not seen."
        if row["r2"] <= 0:
            text = f"{model} predicts {row['n']:,} unseen clusters no better than their average does."
        for reached in views.rows("targeting", **views.headline(row["survey"]), budget_share=0.2)["share_reached"]:
            text += f" Aid for the fifth that it ranks poorest would reach {reached:.0%} of the truly poorest fifth."
        left_out = views.rows("clusters", survey=row["survey"])["excluded"].count()
        limit = (
            f"Choosing at random would reach 20%. Its 90% intervals hold {row['interval_coverage']:.0%} of clusters."
        )
        if left_out:
            limit += f" {left_out:,} clusters could not be used."
        yield Finding("Poverty", text, limit + " It describes places, not households.")


def _fairness(views: Views) -> Iterator[Finding]:
    for audit in views.names("fairness_gaps", "audit"):
        rows = views.rows("fairness_gaps", audit=audit)
        comparable = rows.filter("is_comparable")
        lead = (comparable if comparable.height else rows).sort("p_value", nulls_last=True).row(0, named=True)
        clear = comparable.filter(pl.col("p_holm") < 0.05).height
        text = f"In the audit {audit}, {clear} of {rows.height} tests show a gap between comparable groups. The test "
        text += f"with the most evidence reads: “{lead['summary']}” Asked the other way round, whether the same "
        text += f"prediction means the same for both: “{lead['calibration_summary']}”"
        unlike = rows.height - comparable.height
        limit = f"In {unlike} tests the groups cannot be compared. " if unlike else ""
        limit += "An imperfect model can show a gap merely because the group is poorer, or the survey noisy."
        yield Finding("Fairness", text, limit)


def _destruction(views: Views) -> Iterator[Finding]:
    for site in views.names("destruction_timeline", "site"):
        for row in views.rows("destruction_timeline", site=site).drop_nulls("n_flagged").tail(1).to_dicts():
            text = f"In {site} on {row['date']}, {row['n_flagged']:,} of {row['n_observed']:,} patches"
            text += " are flagged as destroyed."
            if row["low"] is not None:
                interval = f"90% interval {row['low']:,.0f} to {row['high']:,.0f}"
                text += (
                    f" Allowing for misses and false alarms, about {row['estimated_destroyed']:,.0f} are ({interval})."
                )
            yield Finding("Destruction", text, _limit_of_flags(row))


def _limit_of_flags(row: dict[str, Any]) -> str:
    limit = "Unvalidated: the site has no test labels of both kinds, so these flags may be far off."
    if row["is_validated"]:
        right = "nothing was flagged" if row["precision"] is None else f"{row['precision']:.0%} of flags were right"
        limit = f"On test ground {right}, and {row['recall'] or 0:.0%} of destroyed patches were flagged."
    return limit + " A person should verify flags, and later images revise the last two dates."
