"""How many objects there are."""

from typing import Any

import polars as pl

from ..views import Views
from ..wording import Units, counted, joined, rounded, rounded_span
from .answer import NAMED, Answer, Subject


def object_totals(views: Views, imagery: str | None, detector: str) -> pl.DataFrame:
    """The commonest class first."""
    rows = views.rows("object_totals", imagery=imagery, detector=detector)
    return rows.sort("estimated", descending=True, maintain_order=True)


def objects_answer(views: Views, totals: pl.DataFrame, name: str) -> Answer:
    if totals.is_empty():
        return Answer(Subject.OBJECTS, name, "Nothing is counted yet", None, [], "The detector has seen no ground.")
    first, *others = totals.to_dicts()
    headline = f"{rounded(first['estimated'])} of the class “{first['class_name']}”"
    headline = f"There are about {headline}" if first["is_calibrated"] else f"The detector finds {headline}"
    reach = "No range can be given"
    if first["low"] is not None:
        reach = f"Likely range: {rounded_span(first['low'], first['high'])}"

    details = [f"That is in {Units.within(first['area_km2'] / 10)(first['area_km2'])} km² of imagery."]
    others = [row for row in others if row["estimated"] >= 1]
    if named := [_in_brief(row) for row in others[: NAMED - 1]]:
        more = [counted(len(others) - len(named), "more class", "more classes")] if len(others) > len(named) else []
        details.append(f"Also: {joined(named + more)}.")
    return Answer(Subject.OBJECTS, name, headline, reach, details, _trust(views, first))


def _in_brief(row: dict[str, Any]) -> str:
    span = "no range" if row["low"] is None else rounded_span(row["low"], row["high"])
    return f"about {rounded(row['estimated'])} “{row['class_name']}” ({span})"


def _trust(views: Views, total: dict[str, Any]) -> str:
    imagery, detector = total["imagery"], total["detector"]
    text = "Do not quote it yet: with no labelled scenes to test on, nobody knows how many it misses."
    scores = views.rows("detector_scores", detector=detector, class_name=total["class_name"])
    if total["is_calibrated"] and scores.height:
        scenes = "test scenes" if total["calibrated_on"] == "test" else "parts of its training scenes, which flatter"
        text = f"The detector found {scores['recall_at_min_score'][0]:.0%} of those labelled on {scenes}. "
        text += "The figure allows for that, if this ground is like theirs."
    query = "SELECT 1 - sum(skipped_m2) / sum(area_m2) FROM coverage WHERE imagery = ? AND detector = ? AND scan = ?"
    if share := views.query(query, imagery, detector, "sampled").item():
        text += f" It is scaled up from {share:.0%} of the ground."
    return text
