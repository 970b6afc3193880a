"""The sample of patches that a person should judge, and the page to judge them on."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import polars as pl

from ...core.files import atomic_write
from ...core.threads import map_ahead
from ...models.destruction.baseline import Image
from ...models.destruction.patches import Lattice
from ...models.destruction.review import draw_review
from ...planner.inputs import Keys, Name, Rows, Unchecked
from ...planner.steps import safe_name, step
from ...storage.tables import destruction as tables
from ...study.destruction import Destruction, Site
from ..common import StudyPlan
from .patches import Verdicts
from .sites import EACH_SITE, Patches, image_on, is_imaged, the_model

FOLDER = "review"
LEAST_CHIP_PX = 96


def _images(site: Site, plan: StudyPlan) -> Callable[..., Image]:
    return lambda date: image_on(site, date, plan).image()


@step(tables.REVIEW_SAMPLE, tables.REVIEW_PAGES, over=EACH_SITE, when=is_imaged)
def review_sample(
    site: Annotated[str, Name("site")],
    model: Annotated[Destruction, Keys("pixel_m", "patch_px", of=the_model)],
    panel: Annotated[pl.DataFrame, Rows(tables.DESTRUCTION_PANEL)],
    patches: Patches,
    verdicts: Verdicts,
    footprints: Annotated[pl.DataFrame, Rows(tables.SITE_BUILDINGS, columns=["lon", "lat"])],
    image: Annotated[Callable[..., Image], Unchecked(_images)],  # The panel changes whenever they do.
    lake: Annotated[Path, Unchecked(lambda _, plan: plan.lake.root)],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    from ...reports.review import review_html

    lattice = Lattice.of(patches, model.pixel_m * model.patch_px)
    built = patches["patch_id"].filter(
        pl.int_range(patches.height, eager=True).is_in(lattice.index_of(footprints, patches).tolist())
    )
    sample = draw_review(panel, verdicts, built if footprints.height else None)
    sample = sample.join(patches.select("patch_id", "grid_column", "grid_row"), on="patch_id").sort(
        "grid_row", "grid_column"
    )
    images = [image(date) for date in (None, *sample["date"].head(1))]

    def chips(spot: tuple[int, int]) -> list[object]:
        """The patch, with as much again around it."""
        side = max(model.patch_px, LEAST_CHIP_PX // 2)
        grid = lattice.grid(*spot, 1, 1, side).window(-side // 2, -side // 2, 2 * side, 2 * side)
        return [each.read(grid).rgb for each in images]

    pictures = dict(
        zip(sample["patch_id"], map_ahead(chips, sample.select("grid_column", "grid_row").rows()), strict=True)
    )
    file = f"{FOLDER}/{safe_name(site)}.html"
    with atomic_write(lake / file) as draft:
        draft.write_text(review_html(site, sample.sort("place"), pictures, verdicts), encoding="utf-8")
    return sample, pl.DataFrame({"file": [file]})
