"""Whether counts of destruction hold on real ground, when most of a site's labels are hidden, or all of them.

usage: destruction_counts.py STUDY LAKE hide DRAWS      with the lake's scores, which never saw their own block
       destruction_counts.py STUDY LAKE retrain DRAWS   with a model that learns only from the labels that are left
       destruction_counts.py STUDY LAKE review DRAWS    with no labels, but two rounds of verdicts taken from them

The study's first site, which needs districts, has been run in the lake. Its full assessment is the truth.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import shapely
from measure import study

from earthtally.assets.common import StudyPlan
from earthtally.assets.destruction.counts import destruction_timeline
from earthtally.assets.registry import open_plan
from earthtally.planner.runner import make
from earthtally.storage.tables import destruction as tables

KEPT, SIDES_IN_PATCHES = 0.3, (8, 16, 24, 32)
ROUND = 200
COUNTS = {
    "patches": ("estimated_destroyed", "low", "high"),
    "buildings": ("buildings_destroyed", "buildings_low", "buildings_high"),
}


def run(plan: StudyPlan) -> StudyPlan:
    for step in plan.steps[:-1]:
        plan = plan.again()
        for outcome in make(step, list(plan.partitions(step)), plan):
            if outcome.error:
                raise outcome.error
    return plan.again()


class Trial:
    def __init__(self, plan: StudyPlan, folder: Path) -> None:
        self.plan, self.folder, self.site = plan, folder, next(iter(plan.study.sites.values()))
        self.given = plan.arguments(destruction_timeline, self.site.name)
        self.patches, assessed = self.given["ground"][0], self.given["assessed"]
        last = assessed.rounds[-1].last
        self.date = min(self.given["panel"]["date"].unique(), key=lambda date: abs(date - last))
        self.site_truth, self.district_truth = self.on_the_date(
            *self.counted(assessed.areas and [shapely.box(-180, -90, 180, 90)])[:2]
        )
        self.rows: list[dict[str, object]] = []
        if (features := plan.lake.cache / "features").exists():
            shutil.copytree(features, folder / "lake/cache/features")

    def counted(self, areas: list[shapely.Geometry]) -> list[pl.DataFrame]:
        return destruction_timeline(**self.given | {"assessed": replace(self.given["assessed"], areas=areas)})

    def on_the_date(self, timeline: pl.DataFrame, districts: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        return timeline.filter(date=self.date), districts.filter(date=self.date).sort("area_id")

    def kept_ground(self, draw: int) -> shapely.Geometry:
        """Squares of one size, at random."""
        random, side = np.random.default_rng(draw), SIDES_IN_PATCHES[draw % len(SIDES_IN_PATCHES)]
        shift, lattice = random.integers(side, size=2), self.given["ground"][1]
        squares = np.unique((self.patches.select("grid_column", "grid_row").to_numpy() + shift) // side, axis=0)
        kept = random.permutation(squares)[: round(KEPT * len(squares))] * side - shift
        return shapely.union_all([lattice.grid(column, row, side, side).footprint() for column, row in kept])

    def rerun(self, keys: str) -> StudyPlan:
        site, model = self.site, self.plan.study.destruction
        files = {
            "images": site.images,
            "area": site.area,
            "buildings": site.buildings,
            "districts.file": site.districts.file,
        }
        lines = [f"{key} = {json.dumps([*map(str, paths.all())])}" for key, paths in files.items() if paths]
        lines += [f'districts.{key} = "{value}"' for key in ("name", "id") if (value := getattr(site.districts, key))]
        lines += [f"baseline = {site.baseline}"] if site.baseline else []
        text = f"[destruction]\npixel_m = {model.pixel_m}\npatch_px = {model.patch_px}\n[sites.{site.name}]\n"
        return run(study(self.folder, text + "\n".join([*lines, keys])))

    def hide(self, draw: int) -> None:
        self.judge(*self.counted([self.kept_ground(draw)])[:2])

    def retrain(self, draw: int) -> None:
        (self.folder / "kept.geojson").write_text(shapely.to_geojson(self.kept_ground(draw)))
        plan = self.rerun(f'damage = {{ file = "{self.site.damage[0].file.one()}", area = "kept.geojson" }}')
        self.judge(plan.read(tables.DESTRUCTION_TIMELINE), plan.read(tables.DESTRUCTION_AREAS))

    def review(self, draw: int) -> None:
        """The page draws the same patches for the same scores, so the first round's length varies to vary the draws."""
        ruins = self.given["assessed"].ruins.filter(is_old=False)
        patch = self.given["ground"][1].index_of(ruins, self.patches)
        truth = self.patches.select("patch_id", buildings=np.bincount(patch[patch >= 0], minlength=self.patches.height))
        plan, rounds = self.rerun(""), []
        for length in (ROUND - 7 * draw, ROUND + 7 * draw):
            seen = (
                plan.read(tables.REVIEW_SAMPLE)
                .head(length)
                .with_columns(chance=(pl.col("weight") * pl.last("reach")).clip(0, 1))
            )
            verdict = pl.when(pl.col("buildings") > 0).then(pl.lit("destroyed")).otherwise(pl.lit("intact"))
            rounds.append(seen.join(truth, on="patch_id").with_columns(verdict=verdict))
            pl.concat(rounds).write_csv(self.folder / "verdicts.csv")
            plan = self.rerun('reviews = "verdicts.csv"')
        self.judge(plan.read(tables.DESTRUCTION_TIMELINE), plan.read(tables.DESTRUCTION_AREAS))

    def judge(self, timeline: pl.DataFrame, districts: pl.DataFrame) -> None:
        timeline, districts = self.on_the_date(timeline, districts)
        found = [(name, timeline, self.site_truth, columns) for name, columns in COUNTS.items()]
        for name, rows, truth, columns in [*found, ("districts", districts, self.district_truth, COUNTS["buildings"])]:
            rows = rows.with_columns(truth=truth[columns[0]]).filter(pl.col("truth") > 0, ~pl.col("is_known"))
            self.rows += [
                dict(zip(["of", "estimate", "low", "high", "truth"], (name, *row), strict=True))
                for row in rows.select(*columns, "truth").rows()
            ]
        if sys.argv[3] != "hide":
            print(*timeline.select(pl.col(*COUNTS["patches"], *COUNTS["buildings"]).round()).row(0), flush=True)

    def report(self) -> None:
        error, truth = (pl.col("estimate") / pl.col("truth") - 1), pl.col("truth")
        print(
            pl.DataFrame(self.rows)
            .group_by("of", maintain_order=True)
            .agg(
                truth.median(),
                bias=error.median(),
                median_error=error.abs().median(),
                within_10=(error.abs() <= 0.1).mean(),
                within_15=(error.abs() <= 0.15).mean(),
                held=truth.is_between("low", "high").mean(),
                width=((pl.col("high") - pl.col("low")) / truth).median(),
            )
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        source = open_plan(*map(Path, sys.argv[1:3]))
        study(Path(scratch), "")
        trial = Trial(source, Path(scratch))
        for number in range(int(sys.argv[4])):
            getattr(trial, sys.argv[3])(number)
        trial.report()
