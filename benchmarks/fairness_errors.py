"""How often each test cries bias where there is none, and finds it where there is. Seeded, on synthetic places."""

import numpy as np
from scipy import stats

from earthtally.models.blocks import spatial_blocks
from earthtally.models.fairness.audit import BLOCKS
from earthtally.models.fairness.gaps import abadie_imbens, corrected_gap, paper_tests
from earthtally.models.fairness.matching import match

AUDITS = 400
ERRORS = ("independent", "short-range spatial", "long-range spatial", "shrunk to the mean")


def field(places: np.ndarray, reach: float, random: np.random.Generator, waves: int = 60) -> np.ndarray:
    """A smooth random surface of unit variance, whose correlation falls off over `reach`."""
    phases = places @ random.normal(0, 1 / reach, (2, waves)) + random.uniform(0, 2 * np.pi, waves)
    return np.sqrt(2 / waves) * np.cos(phases).sum(1)


def one_audit(n: int, errors: str, random: np.random.Generator) -> list[bool]:
    """The group clusters in space and is poorer, as real ones are. The country is a unit square."""
    places = random.random((n, 2))
    share = field(places, 0.15, random) + random.normal(size=n)
    in_group = share > np.median(share)
    poverty = 0.5 * field(places, 0.2, random) + 0.3 * share + 0.7 * random.normal(size=n)
    residuals = random.normal(size=n)
    if "spatial" in errors:
        residuals = residuals + field(places, 0.03 if "short" in errors else 0.15, random)
    elif "shrunk" in errors:
        residuals = 0.5 * residuals - 0.6 * poverty
    x, blocks = np.column_stack([places, poverty, random.normal(size=(n, 2))]), spatial_blocks(*places.T, BLOCKS)
    matching = match(x, in_group, np.zeros(n), blocks)
    paper, bias = paper_tests(matching, residuals), residuals.std()
    planted = corrected_gap(matching, residuals + bias * in_group, x, blocks)
    return [
        paper["t_test_p"] < 0.05,
        abs(paper["raw_gap"]) / abadie_imbens(matching, residuals) > stats.norm.ppf(0.975),
        corrected_gap(matching, residuals, x, blocks).p_value < 0.05,
        planted.low < bias < planted.high,
        planted.p_value < 0.05 and planted.estimate > 0,
    ]


if __name__ == "__main__":
    print("| Places | Errors | Paper's t-test | Abadie-Imbens | Ours | Planted bias in interval | Planted bias found |")
    for n in (600, 4000):
        for seed, errors in enumerate(ERRORS):
            random = np.random.default_rng([n, seed])
            rates = np.mean([one_audit(n, errors, random) for _ in range(AUDITS)], axis=0)
            print(f"| {n:,} | {errors} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")
