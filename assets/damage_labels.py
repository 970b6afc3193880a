"""The points of a site's damage files."""

import polars as pl

from ..models.destruction.labels import newest_wins
from ..sources.damage import read_damage
from ..sources.sections import Site
from ..storage.tables.destruction import DAMAGE_LABELS
from .mechanism.plan import Plan
from .mechanism.steps import step
from .sites import EACH_SITE


def _read_damage(site: Site, plan: Plan) -> pl.DataFrame:
    releases = [
        read_damage(path, release).with_columns(release=index)
        for index, release in enumerate(site.damage or [])
        for path in release.file.all()
    ]
    return newest_wins(releases, plan.study.destruction.snap_days).sort("date", "lon", "lat", "damage", "release")


@step(
    DAMAGE_LABELS,
    over=EACH_SITE,
    inputs=lambda site, plan: {
        "damage": [[release.file, release.codes] for release in site.damage],
        "snap_days": plan.study.destruction.snap_days,
    },
    version=2,
    when=lambda site: site.damage,
    check=_read_damage,
)
def damage_labels(site: Site, plan: Plan) -> pl.DataFrame:
    return _read_damage(site, plan)
