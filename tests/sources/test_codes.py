import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earthtally.sources.codes import Codes, codes_in_column

DRAWS = {
    "consumption": lambda random, n: random.lognormal(1, 0.8, n).round(2),
    "counts with a long tail": lambda random, n: np.floor(random.pareto(1.1, n) * random.uniform(0.1, 30)),
    "percentages": lambda random, n: (100 * random.beta(0.7, 0.7, n)).round(),
    "an index": lambda random, n: random.normal(0, 1, n).round(1),
    "a scale": lambda random, n: random.integers(-2, 3, n).astype(float),
    "household sizes": lambda random, n: 1.0 + random.negative_binomial(4, 0.45, n),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_real_values_are_hardly_ever_taken_for_codes(kind):
    random = np.random.default_rng(0)
    found = [codes_in_column(DRAWS[kind](random, int(random.integers(30, 1000)))) for _ in range(1000)]
    assert sum(bool(codes.sure) for codes in found) <= 1 and sum(bool(codes.doubtful) for codes in found) <= 5


@given(
    st.sampled_from([-9, -99, -999, -999.9, -9999, -999999999, 9996, 9998, 9999, 99999.9, 99999998]), st.integers(1, 9)
)
def test_planted_codes_are_found(code, count):
    for kind in ("consumption", "percentages", "household sizes"):
        values = DRAWS[kind](np.random.default_rng(count), 100)
        assert codes_in_column(np.r_[values, [code] * count]) == Codes([code], [])


@pytest.mark.parametrize(
    ("values", "sure", "doubtful"),
    [
        ([1.5, 2.25, 30.1, -1], [-1], []),
        ([1.5, 2.25, 8.1, 98, 99], [98, 99], []),
        ([1.5, 22.25, 60.1, 99], [], [99]),
        ([1.5, 22.25, 90.1, 99], [], []),
        ([-1, 0, 1], [], []),
        ([-1, 1], [], []),
        ([-2, -1, 0, 5, 12, 31], [], [-2, -1]),
        ([-98.5, -99, -60.25], [], []),
    ],
)
def test_by_hand(values, sure, doubtful):
    assert codes_in_column(np.array(values, float)) == Codes(sure, doubtful)
