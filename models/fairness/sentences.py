"""Each result as a sentence that can be quoted."""

import math

from .gaps import Gap


def describe(gap: Gap, model: str, outcome: str, group: str, peers: str, doubt: str | None, p_holm: float = 0) -> str:
    """`peers` says what the places compared with have in common; `doubt`, why they may not be comparable."""
    if math.isnan(gap.p_value):
        return f"It cannot be tested whether {model} errs differently on {outcome} for places {group}: {gap.reason}."
    digits = max(0, 1 - math.floor(math.log10(gap.high - gap.low)))
    size, low, high, reach = (
        f"{value:.{digits}f}" for value in (abs(gap.estimate), gap.low, gap.high, max(-gap.low, gap.high))
    )
    finding = (
        f"places {group}, {model} predicts {outcome} {size} {'higher' if gap.estimate > 0 else 'lower'}, "
        f"relative to the truth, than for {peers} (95% interval {low} to {high})"
    )
    if gap.p_value >= 0.05:
        finding = f"No evidence of a gap: for {finding}, so the data could hide a gap of up to {reach}"
    else:
        finding = f"For {finding}"
        if p_holm >= 0.05:
            finding += ", which among this audit's many tests could be chance"
    return finding + (f"; but the groups are not comparable, as {doubt}." if doubt else ".")
