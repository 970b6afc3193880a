"""How many buildings are destroyed, where, and since when."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from ..background import SiteSettings
from ..maps.damage import Damage
from ..views import Views
from ..wording import WHOLE, counted, day, joined, place, rounded, rounded_span
from .answer import NAMED, Answer, Subject

MOSTLY_SEEN = 0.8


@dataclass(frozen=True)
class Count:
    """What is destroyed in a site or a district on one date."""

    estimate: float
    low: float
    high: float
    is_known: bool
    things: str

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Count | None":
        """Of buildings or, where they cannot be counted, of patches."""
        if row["buildings_destroyed"] is not None:
            figures = row["buildings_destroyed"], row["buildings_low"], row["buildings_high"]
            return cls(*figures, row["is_known"], "building")
        if row.get("estimated_destroyed") is not None:
            return cls(row["estimated_destroyed"], row["low"], row["high"], row["is_known"], "patch")
        return None

    @property
    def number(self) -> str:
        return WHOLE(self.estimate) if self.is_known else rounded(self.estimate)

    @property
    def span(self) -> str | None:
        return None if self.is_known else rounded_span(self.low, self.high)

    @property
    def sentence(self) -> str:
        plural = "buildings" if self.things == "building" else "patches of ground"
        subject = f"{self.things} is" if self.number == "1" else f"{plural} are"
        return f"{'' if self.is_known else 'About '}{self.number} {subject} destroyed"


def destruction_answer(views: Views, site: str, settings: SiteSettings, damage: Damage) -> Answer:
    timeline = views.rows("destruction_timeline", site=site)
    counts = [(row, count) for row in timeline.to_dicts() if (count := Count.of(row))]
    if not counts:
        return _without_a_count(site, damage)

    row, count = counts[-1]
    since = f"between {day(settings.baseline)} and" if settings.baseline else "by"
    when = f"They fell {since} {day(row['date'])}"
    half = next(earlier["date"] for earlier, own in counts if own.estimate >= count.estimate / 2)
    if count.estimate < 0.5:
        when = f"No new ruin is found {since} {day(row['date'])}"
    elif half < row["date"]:
        when += f", half of them by {day(half)}"
    details = [f"{when}."]
    if row["n_destroyed_at_baseline"]:
        details.append("Older ruins are not counted.")
    if row["people"]:
        details.append(f"About {rounded(row['people'])} people lived in them.")
    districts = views.districts(site)
    details += _worst_hit(districts) or _densest(damage)
    reach = f"Likely range: {count.span}" if count.span else "Counted, with no estimate in it"
    return Answer(
        Subject.DESTRUCTION, site, count.sentence, reach, details, _trust(views, site, row) + _unseen(row, districts)
    )


def _without_a_count(site: str, damage: Damage) -> Answer:
    if damage.assessed_ruins is not None:
        headline = f"The assessments mark {counted(damage.assessed_ruins, 'point')} as destroyed"
        details = [f"That is by {day(damage.dates[-1])}.", *_densest(damage)]
        trust = "This is only what the assessments found, on the ground that they looked at."
        return Answer(Subject.DESTRUCTION, site, headline, None, details, trust)
    details = ["A count needs an assessment, or about an hour on the site's page in the lake's review folder."]
    trust = "The map shows only where to look first. Nobody has checked it, so do not quote it."
    return Answer(Subject.DESTRUCTION, site, "Nothing can be counted yet", None, details, trust)


def _worst_hit(districts: pl.DataFrame) -> list[str]:
    named = []
    for row in districts.filter(pl.col("buildings_destroyed") >= 1).head(NAMED).to_dicts():
        count = Count.of(row)
        assert count
        figures = f"about {count.number}; {count.span}" if count.span else count.number
        named.append(f"{row['area_name']} ({figures})")
    if districts.height < 2 or not named:
        return []
    return [f"The worst hit {'are' if len(named) > 1 else 'is'} {joined(named)}."]


def _densest(damage: Damage) -> list[str]:
    if (spot := damage.densest()) is None:
        return []
    return [f"The damage is densest in the {spot.part} of the site, around {place(spot.lon, spot.lat)}."]


def _trust(views: Views, site: str, row: dict[str, Any]) -> str:
    assessed = views.query("SELECT max(date) FROM damage_labels WHERE site = ?", site).item()
    judged = views.rows("verdicts", site=site).height
    if row["is_known"]:
        return "This is what the assessments or verdicts found. Damage that does not show from above is missed."
    evidence = [f"assessments up to {day(assessed)}"] if assessed else []
    evidence += [f"{counted(judged, 'patch', 'patches')} that a person judged"] if judged else []
    text = f"Estimated from the images and {joined(evidence)}." if evidence else "Estimated from the images."
    if row["is_validated"] and row["precision"] is not None:
        text += f" In a test, the model found {row['recall']:.0%} of destroyed spots"
        text += f", and {row['precision']:.0%} of its marks were right."
    else:
        text += " Single marks on the map are untested."
    return text


def _unseen(row: dict[str, Any], districts: pl.DataFrame) -> str:
    for district in districts.head(NAMED).filter(pl.col("share_observed") < MOSTLY_SEEN).to_dicts():
        seen = f"only {district['share_observed']:.0%} of {district['area_name']} was seen that day"
        return f" Ground that was never seen is not counted, and {seen}."
    if row["share_observed"] is not None and row["share_observed"] < MOSTLY_SEEN:
        return f" Only {row['share_observed']:.0%} of the site was seen that day."
    return ""
