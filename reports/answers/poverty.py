"""How many people are poor, and in which districts."""

from typing import Any

import polars as pl

from ..views import Target, Views
from ..wording import PERCENT, Units, counted, joined, rounded, rounded_span
from .answer import NAMED, Answer, Subject

POOREST_SHARE = 0.2


def poverty_answer(views: Views, survey: str, poverty_line: float | None) -> Answer:
    areas = views.areas(survey)
    against_the_line = None if poverty_line is None else _places_under_the_line(views, survey, poverty_line)
    if areas.is_empty():
        headline, reach = against_the_line or "There are no figures by district yet", None
        details = ["Figures by district need a map in the study, and data that covers it."]
    elif areas["poverty_rate"].count():
        headline, reach, details = _of_rates(views, survey, areas)
    else:
        headline, reach, details = _of_means(views, survey, areas)
        details += [f"{against_the_line}."] if against_the_line else []
    lacking = views.rows("poverty_areas", survey=survey, is_headline=True).height - areas.height
    if lacking and areas.height:
        details.insert(0, f"This leaves out {counted(lacking, 'district')} with too little data.")
    return Answer(Subject.POVERTY, survey, headline, reach, details, _trust(views, survey, areas))


def units_of_means(areas: pl.DataFrame) -> Units:
    return Units.within(areas.select((pl.col("high") - pl.col("low")).median()).item())


def _of_rates(views: Views, survey: str, areas: pl.DataFrame) -> tuple[str, str | None, list[str]]:
    totals = views.rows("poverty_totals", survey=survey, is_headline=True).drop_nulls("poverty_rate")
    if totals.is_empty():
        first = areas.row(0, named=True)
        headline = f"About {first['poverty_rate']:.0%} of people are poor in {first['area_name']}"
        unknown = "The study does not say where people live, so there is no total."
        return headline, f"Likely range: {_rate_span(first)}", [*_poorest(areas), unknown]

    total = totals.row(0, named=True)
    target, line = views.target(survey), None
    if total["poverty_line"] is not None:
        line = f"{target.name} {_side_of(total['poverty_line'], target)}"
    if total["n_poor"] is None:
        details = [f"They have {line}."] if line else []
        details += [*_poorest(areas), "The study does not say where people live, so there is no number of poor."]
        return f"About {total['poverty_rate']:.0%} of people are poor", f"Likely range: {_rate_span(total)}", details

    share = f"That is {total['poverty_rate']:.0%} of {rounded(total['population'])} people"
    details = [f"{share}, with {line}." if line else f"{share}.", *_poorest(areas)]
    if areas.height > 1:
        most = areas.sort("n_poor", descending=True, maintain_order=True).row(0, named=True)
        number = f"{rounded(most['n_poor'])}; {rounded_span(most['n_poor_low'], most['n_poor_high'])}"
        details.append(f"The largest number live in {most['area_name']} (about {number}).")
    reach = f"Likely range: {rounded_span(total['n_poor_low'], total['n_poor_high'])}"
    return f"About {rounded(total['n_poor'])} people are poor", reach, details


def _poorest(areas: pl.DataFrame) -> list[str]:
    if areas.height == 1:
        return []
    named = [
        f"{row['area_name']} ({row['poverty_rate']:.0%}; {_rate_span(row)})" for row in areas.head(NAMED).to_dicts()
    ]
    return [f"The poorest districts are {joined(named)}."]


def _of_means(views: Views, survey: str, areas: pl.DataFrame) -> tuple[str, str | None, list[str]]:
    first, units, target = areas.row(0, named=True), units_of_means(areas), views.target(survey).name
    average = f"{units(first['predicted'])} ({units.span(first['low'], first['high'])})"
    details = [f"Its average {target} is about {average}."]
    headline, reach = f"One district is estimated: {first['area_name']}", None
    if areas.height > 1:
        headline = f"{first['area_name']} is probably the poorest of {areas.height:,} districts"
        reach = f"Likely rank: 1 to {first['rank_high']:,}" if first["rank_high"] > 1 else "No other comes close"
        details.append(f"After it: {joined(areas['area_name'][1:NAMED].to_list())}.")
    poorest = areas.head(int(POOREST_SHARE * areas.height))
    if poorest.height > 1 and poorest["population"].count():
        people = rounded(float(poorest["population"].sum()))
        details.append(f"About {people} people live in the poorest {poorest.height:,}.")
    has_households = views.rows("clusters", survey=survey)["n_households"].count()
    why = "the study sets no poverty line" if has_households else "the survey has only an average for each place"
    return headline, reach, [*details, f"How many people are poor cannot be told, since {why}."]


def _places_under_the_line(views: Views, survey: str, line: float) -> str:
    values, target = views.rows("clusters", survey=survey)["target"].drop_nulls(), views.target(survey)
    poor = (values >= line if target.higher_is_poorer else values < line).sum()
    return f"In {poor:,} of the {len(values):,} places surveyed, the average is {_side_of(line, target)}"


def _side_of(line: float, target: Target) -> str:
    return f"{'at or over' if target.higher_is_poorer else 'under'} the poverty line of {line:,.10g}"


def _trust(views: Views, survey: str, areas: pl.DataFrame) -> str:
    parts = []
    if areas["poverty_rate"].count():
        margin = areas.select((pl.col("poverty_rate_high") - pl.col("poverty_rate_low")).median()).item() * 100 / 2
        parts.append(f"A typical district's share is good to about {counted(max(margin, 1), 'point')} either way.")
    elif areas.height > 1:
        margin = areas.select((pl.col("rank_high") - pl.col("rank_low")).median()).item() / 2
        parts.append(f"A typical district's rank is good to about {max(margin, 1):,.0f} either way.")
    for reached in views.rows("targeting", **views.headline(survey), budget_share=POOREST_SHARE)["share_reached"]:
        parts.append(f"In a test, the model found {reached:.0%} of the poorest places, where chance finds 20%.")
    if areas.height and not areas["is_benchmarked"].any():
        parts.append("The level is less sure than the order, since the survey is not of the same ground and time.")
    return " ".join(parts) or "The model has not been tested yet."


def _rate_span(row: dict[str, Any]) -> str:
    return PERCENT.span(100 * row["poverty_rate_low"], 100 * row["poverty_rate_high"])
