"""Each result as a sentence that can be quoted."""

import math
from dataclasses import dataclass

from .costs import Missed
from .gaps import Gap
from .verdicts import Bias

EQUALLY_POOR = "like places outside the group"
PREDICTED_ALIKE = "other places with the same prediction"


@dataclass(frozen=True)
class Subject:
    model: str
    outcome: str
    group: str
    """Completes "places …"."""
    is_ranked: bool

    def untestable(self, gap: Gap) -> str:
        question = f"whether {self.model} errs differently on {self.outcome} for places {self.group}"
        return f"It cannot be tested {question}: {gap.reason}"

    def finding(self, gap: Gap, peers: str) -> str:
        size, low, high = _figures(gap, abs(gap.estimate), gap.low, gap.high)
        amount = f"{size} percentiles" if self.is_ranked else size
        shift = f"{amount} higher" if gap.estimate > 0 else f"{amount} lower"
        return (
            f"for places {self.group}, {self.model} predicts {self.outcome} {shift}, relative to the truth, "
            f"than for {peers} (95% interval {low} to {high})"
        )

    def ending(self, doubt: str | None) -> str:
        text = f"; but the groups are not comparable, as {doubt}." if doubt else "."
        if self.is_ranked:
            text += f" {self.model} is not in the units of {self.outcome}, so ranks are compared."
        return text


def describe_calibration(gap: Gap, about: Subject, doubt: str | None) -> str:
    if math.isnan(gap.p_value):
        return about.untestable(gap) + about.ending(doubt)
    finding = about.finding(gap, PREDICTED_ALIKE)
    return (_no_gap(gap, finding) if gap.p_value >= 0.05 else f"F{finding[1:]}") + about.ending(doubt)


def describe_bias(bias: Bias, p_holm: float, about: Subject) -> str:
    gap = bias.direct
    if math.isnan(p_holm):
        return about.untestable(gap if gap.reason else bias.reverse) + about.ending(bias.doubt)
    finding, (low, high) = about.finding(gap, EQUALLY_POOR), _figures(gap, *bias.range)
    if bias.is_corrected:
        finding += ", after allowing for the survey's sampling error"
    if bias.is_shown(p_holm):
        text = f"Biased: {finding}"
        if not bias.is_corrected:
            text += f". Places that are predicted alike agree, and the real shift lies between {low} and {high}"
    elif gap.p_value >= 0.05:
        text = _no_gap(gap, finding)
    elif bias.p_value < 0.05:
        text = f"No bias is shown: {finding}"
        if p_holm >= 0.05:
            text += ", which among this audit's many tests could be chance"
    else:
        other_way = "point the other way" if bias.reverse.p_value < 0.05 else "show no such gap"
        text = f"No bias is shown, since the two gaps disagree: {finding}"
        text += f", while places that are predicted alike {other_way}"
        if not math.isnan(bias.noise_to_explain):
            (noise,) = _figures(gap, bias.noise_to_explain)
            text += f". A fair model would show that gap if the survey's values had a standard error of {noise}"
        text += f". The real shift lies between {low} and {high}"
    return text + about.ending(bias.doubt)


def describe_cost(own: Missed, others: Missed, about: Subject, higher_is_poorer: bool) -> str:
    end = f"the {'highest' if higher_is_poorer else 'lowest'} {about.outcome}"
    if math.isnan(own.share):
        return f"No place {about.group} is among the fifth with {end}."
    text = (
        f"A programme that follows {about.model} to the fifth of places with {end} would miss {own.share:.0%} of such "
        f"places {about.group} (95% interval {own.low:.0%} to {own.high:.0%})"
    )
    return text + ("." if math.isnan(others.share) else f", and {others.share:.0%} of the others.")


def _no_gap(gap: Gap, finding: str) -> str:
    (reach,) = _figures(gap, max(-gap.low, gap.high))
    return f"No evidence of a gap: {finding}, so the data could hide a gap of up to {reach}"


def _figures(gap: Gap, *values: float) -> list[str]:
    """As finely as the interval warrants."""
    digits = max(0, 1 - math.floor(math.log10(gap.high - gap.low)))
    return [f"{value:.{digits}f}" for value in values]
