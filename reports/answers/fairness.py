"""Which map treats which group unfairly, and what that costs them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from ..views import Views
from ..wording import PERCENT, Units, capitalised, counted
from .answer import Answer, Subject


@dataclass(frozen=True)
class Verdict:
    """One test of one map, outcome and group."""

    map: str
    row: dict[str, Any]

    @property
    def group(self) -> str:
        return self.row["group_places"] or f"places in the group {self.row['group_name']}"

    @property
    def is_testable(self) -> bool:
        return self.row["is_biased"] is not None and bool(self.row["is_comparable"])

    @property
    def word(self) -> str:
        if not self.is_testable:
            return "Cannot be told"
        return f"Unfair: makes them look {self.looks}" if self.row["is_biased"] else "No unfairness shown"

    @property
    def looks(self) -> str:
        runs_high = self.row["bias_low"] + self.row["bias_high"] > 0
        return "poorer" if runs_high == (self.row["higher_is"] == "poorer") else "better off"

    @property
    def shift(self) -> str | None:
        """The range within which the group's predictions are off."""
        low, high = self.row["bias_low"], self.row["bias_high"]
        if not self.is_testable or low is None:
            return None
        units, measure = Units.within(high - low), " percentiles" if self.row["is_ranked"] else ""
        if low > 0 or high < 0:
            least, most = sorted([abs(low), abs(high)])
            return f"{units.span(least, most)}{measure} too {'high' if low > 0 else 'low'}"
        return f"from {units(-low)}{measure} too low to {units(high)} too high"

    @property
    def missed(self) -> str | None:
        if self.row["share_missed"] is None:
            return None
        span = PERCENT.span(100 * self.row["missed_low"], 100 * self.row["missed_high"])
        return f"{self.row['share_missed']:.0%} ({span})"

    @property
    def missed_of_others(self) -> str | None:
        share = self.row["share_missed_of_others"]
        return None if share is None else f"{share:.0%}"


def verdicts(views: Views, audit: str) -> list[Verdict]:
    """Of the maps that are in use, the unfair first, and among those the costliest to the group."""
    rows = views.rows("fairness_gaps", audit=audit)
    if rows["is_headline"].any():
        rows = rows.filter("is_headline")
    cost = pl.when("is_biased").then(pl.col("share_missed_of_others") - pl.col("share_missed"))
    order = [~pl.col("is_biased").fill_null(False), cost, ~pl.col("is_comparable"), "bias_p_value"]
    names = views.audited_maps()
    return [
        Verdict(names.get(row["model"]) or row["model"], row)
        for row in rows.sort(order, nulls_last=True, maintain_order=True).to_dicts()
    ]


def fairness_answer(views: Views, audit: str) -> Answer:
    lead, *_ = tests = verdicts(views, audit)
    unfair = [test for test in tests if test.row["is_biased"]]
    untested = dict.fromkeys(test.group for test in tests if not test.is_testable)
    subject = lead.map if lead.map == lead.row["model"] else capitalised(lead.map)
    outcome, details, reach = lead.row["outcome"], [], None

    if unfair:
        headline = f"{subject} is unfair: {lead.group} look {lead.looks} than they are"
        reach = f"It puts their {outcome} {lead.shift}, beside equally poor places"
        trust = "It is unlikely to be chance, or noise in the survey."
    elif lead.is_testable:
        headline = "No unfairness is shown"
        details.append(f"For {lead.group}, {lead.map} may still put {outcome} {lead.shift}.")
        trust = "That is no proof of fairness: a bias within that range would not show."
    else:
        headline = "Fairness cannot be judged here"
        details.append(f"The {lead.group} are too few, or too unlike the others, to be compared with them.")
        trust = "Any difference below may come from how the places differ, and not from the map."

    if lead.missed:
        others = f", and {lead.missed_of_others} of the others" if lead.missed_of_others else ""
        details.append(f"Aid that follows the map would miss {lead.missed} of the group's poorest places{others}.")
    if len(unfair) > 1:
        details.append(f"Bias shows in {len(unfair):,} of the {len(tests):,} tests.")
    if untested and lead.is_testable:
        more = f", or for {counted(len(untested) - 1, 'more group')}" if len(untested) > 1 else ""
        trust += f" Not every test could be made for {next(iter(untested))}{more}, for want of like places."
    return Answer(Subject.FAIRNESS, audit, headline, reach, details, trust)
