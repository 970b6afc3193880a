"""Patch scoring beside plain PyTorch, and the second stage at the paper's size.

usage: destruction.py STUDY LAKE     scoring, on the first site of a study that has been run
       destruction.py                the second stage, on synthetic scores
"""

import datetime
import sys
from pathlib import Path

import numpy as np
import polars as pl
from measure import process, timed

from earthtally.assets.destruction.patch_scores import patch_scores
from earthtally.assets.registry import open_plan
from earthtally.models.destruction.event_study import event_study
from earthtally.models.destruction.smoothing import Neighbourhood, TrainingSite, fit_smoother

SCORED_PATCHES = 4000


def scoring(study_file: Path, lake: Path) -> None:
    import torch

    from earthtally.models.destruction.scoring import SiteScorer, _network
    from earthtally.models.devices import best_device

    plan = open_plan(study_file, lake)
    given = plan.arguments(patch_scores, max(plan.partitions(patch_scores)))
    models, weights, baseline = given["models"], given["network"]["weights"].item(), given["baseline"]
    files = models.file(weights), models.cache(weights)
    scorer = SiteScorer(*files, models.features, "auto", given["patches"], baseline, given["trial"])
    tiles = scorer.tiles()
    engine, network, after = scorer.engine(tiles), _network(scorer.weights), given["pixels"]
    tiles = tiles[: np.searchsorted(np.cumsum([len(tile.patches) for tile in tiles]), SCORED_PATCHES) + 1]
    folds, backbone = scorer.patches["fold"].fill_null(-1).to_numpy(), network.backbone.to(best_device())

    def plain() -> None:
        """The same network on the same tiles, with both images through it each time."""
        for tile in tiles:
            images = torch.from_numpy(np.stack([mosaic.read(tile.grid).rgb for mosaic in (scorer.baseline, after)]))
            with torch.inference_mode():
                features = backbone(images.to(best_device())).cpu().numpy()
            network.logits(np.stack([network.settings.crops(each, tile) for each in features], 1), folds[tile.patches])

    count = sum(len(tile.patches) for tile in tiles)
    ours, peer = timed(lambda: list(scorer.logits(engine, tiles, after)), 2)[0], timed(plain)[0]
    print(
        f"{count:,} patches: {count / ours:,.0f} a second on {engine.name}; "
        f"plain PyTorch {count / peer:,.0f}; {peer / ours:.1f} ×"
    )


def second_stage(patches: int, dates: int) -> None:
    random = np.random.default_rng(0)
    rows, columns = np.divmod(np.arange(patches), 320)
    hit = random.random((patches // 320 // 3 + 1, 107))[rows // 3, columns // 3] < 0.05
    fell = np.where(hit & (random.random(patches) < 0.6), random.integers(0, dates, patches), dates)
    labels = (np.arange(dates)[:, None] >= fell) * 1
    site = Neighbourhood(
        (1 / (1 + np.exp(2 - 1.5 * labels - random.normal(size=labels.shape)))).astype(np.float32), columns, rows
    )
    blocks = rows // 8 * 40 + columns // 8
    train = np.flatnonzero(blocks % 10 < 7)
    folds = np.where(blocks % 10 < 7, blocks % 3, -1)
    smoother = fit_smoother([TrainingSite(site, train, labels[:, train] * 1.0, folds[train], np.ones(len(train)))])

    days = [datetime.date(2013, 1, 1) + datetime.timedelta(60 * step) for step in range(dates)]
    ground = pl.DataFrame({"patch_id": np.arange(patches).astype(str), "block_id": blocks})
    panel = pl.concat(
        ground.with_columns(date=day, cnn_score=site.scores[step], score=scores)
        for step, (day, scores) in enumerate(zip(days, smoother.scores(site, folds), strict=True))
    )
    struck = np.flatnonzero(fell < dates)[::5]
    events = ground[struck].with_columns(date=pl.Series(days).gather(fell[struck]), excluded=pl.lit(None, str))
    assert event_study(panel, events).filter(outcome="cnn_score", event_time=0)["estimate"].item() > 0.1


if __name__ == "__main__":
    if not sys.argv[1:]:
        for size in ((95_000, 22), (47_500, 22), (95_000, 11)):
            seconds, peak = process(sys.executable, __file__, *size)
            print(
                f"Smoothing and event study, {size[0]:,} patches × {size[1]} dates: {seconds:.0f} s, {peak:.2f} GB",
                flush=True,
            )
    elif sys.argv[1].isdigit():
        second_stage(*map(int, sys.argv[1:]))
    else:
        scoring(*map(Path, sys.argv[1:]))
