import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from earthtally.models.detection import sampling
from earthtally.models.detection.count_factor import count_factors
from earthtally.models.detection.cover import MAX_TILES_ACROSS, cost, cover, inside
from earthtally.models.detection.parity import Levelled, ParityTrial
from earthtally.models.detection.trained import TrainedDetector


@given(st.integers(0, 1000), st.sampled_from([0, 0.01, 0.2, 0.9, 1]))
def test_a_cover_holds_each_wanted_tile_once_and_costs_no_more_than_each_alone(seed, share):
    random = np.random.default_rng(seed)
    is_wanted = random.random(random.integers(1, 60, 2)) < share
    rectangles = cover(is_wanted)
    is_inside, sides = inside(rectangles, is_wanted.shape), np.diff(np.reshape(rectangles, (-1, 2, 2)), axis=1)
    assert is_inside[is_wanted].all() and is_inside.sum() == sides.prod(2).sum()
    assert (sides <= MAX_TILES_ACROSS).all() and cost(rectangles) <= is_wanted.sum() * cost([(0, 0, 1, 1)])


@given(st.integers(0, 1000), st.floats(0.01, 0.9))
def test_chances_add_up_to_the_share_and_a_larger_share_keeps_a_smaller_sample(seed, share):
    random = np.random.default_rng(seed)
    heat, is_observed = random.lognormal(-3, 3, (20, 30)) * (seed % 2), random.random((20, 30)) < 0.7
    fewer, more = (sampling.chances_of(heat, is_observed, each) for each in (share, share + 0.05))
    assert fewer.sum() == pytest.approx(share * is_observed.sum()) and not fewer[~is_observed].any()
    assert fewer[is_observed].min() >= sampling.EVEN_SHARE * share * 0.999
    assert set(sampling.draw("0123", fewer)) <= set(sampling.draw("0123", more))


class Ground:
    grids = range(200)

    def images(self, windows):
        return ((window, np.full((2, 2, 3), window)) for window in windows)


class Planted:
    """Ten objects in each window, mostly faint. It scores them with a bias, and may misplace some."""

    name = "planted"

    def __init__(self, bias=0.0, noise=0.0, misplaced=0):
        self.bias, self.noise, self.misplaced, self.random = bias, noise, misplaced, np.random.default_rng(0)

    def run(self, images):
        for tag, rgb in images:
            odds = np.random.default_rng(rgb.max()).normal(-1.5, 1.2, 10) + self.random.normal(
                self.bias, self.noise, 10
            )
            y = 20 + 50 * (np.arange(10) < self.misplaced)
            yield tag, np.array(np.broadcast_arrays(40 * np.arange(10), y, 10, 10, 0, expit(odds), 0), np.float32)


def judged(engine):
    return ParityTrial(Ground(), TrainedDetector("d", "w", 0.3, 0.3, ["a"], [None])).judge(engine, Planted())


@pytest.mark.parametrize("bias", [-0.2, 0.2])
def test_a_back_end_whose_scores_run_high_or_low_is_levelled(bias):
    def count(engine):
        return sum((anchors[5] >= 0.3).sum() for _, anchors in engine.run(Ground().images(range(1000, 3000))))

    engine = Planted(bias, noise=0.1)
    verdict = judged(engine)
    assert verdict.agrees and verdict.shifts == pytest.approx([-bias], abs=0.02)
    assert abs(count(engine) / count(Planted()) - 1) > 0.1
    assert count(Levelled(engine, np.array(verdict.shifts))) == pytest.approx(count(Planted()), rel=0.02)


def test_the_right_count_of_the_wrong_objects_fails():
    verdict = judged(Planted(misplaced=2))
    assert verdict.counts == verdict.reference and not verdict.agrees


@pytest.mark.parametrize(("scenes", "spread"), [(1, 0), (3, 0.3), (5, 0.3), (20, 0.3)])
def test_the_interval_of_a_count_factor_holds(scenes, spread):
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        scene = np.repeat(np.arange(scenes), random.poisson(100, scenes))
        is_found = random.random(len(scene)) < 0.6 + random.uniform(-spread, spread, scenes)[scene]
        truth = pl.DataFrame({"class_name": "a", "scene": scene, "part": random.integers(9, size=len(scene))})
        false = truth.sample(random.poisson(15 * scenes), with_replacement=True, seed=0).with_columns(is_hit=False)
        hits = pl.concat([truth.filter(is_found).with_columns(is_hit=True), false]).with_columns(score=1)
        _, _, low, high = count_factors(hits, truth, 0.5).row(0)
        held.append(low < 1 / 0.75 < high)
    assert 0.86 < np.mean(held) < 0.98
