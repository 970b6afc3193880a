"""The one patch network: trained on all labelled sites at once, or taken from a kept model."""

import datetime
import json
from dataclasses import dataclass
from typing import Annotated, Any

import polars as pl

from ...models.destruction.baseline import Image
from ...models.destruction.labels import dates_with_both_classes
from ...planner.inputs import Keys, Rows, Selected, Selection, Unchecked
from ...planner.steps import Upstream, safe_name, step
from ...storage.tables.destruction import DAMAGE_LABELS, PATCH_NETWORKS, PATCHES
from ...storage.tables.lake import SCENES
from ...study.destruction import Destruction, Site
from ...study.file import Study
from ..common import LakeModels, StudyPlan, per_plan
from ..imagery.scenes import scenes_key
from .patches import AssessmentSettings, assessment_settings
from .sites import ONE_MODEL, image_on, patch_rows, site_dates


def training_sites(study: Study) -> list[Site]:
    """By name, so that their order in the file changes nothing."""
    labelled = [site for site in study.imaged_sites if site.damage or site.reviews]
    return [] if study.destruction.weights else sorted(labelled, key=lambda site: site.name)


def _training_keys(_: Destruction, plan: StudyPlan) -> list[str]:
    return [safe_name(site.name) for site in training_sites(plan.study)]


TrainingPatches = Annotated[pl.DataFrame, patch_rows(_training_keys)]


@per_plan
def training_dates(site: Site, plan: StudyPlan) -> list[datetime.date]:
    """The model depends on no image after these, so a new one is scored without retraining."""
    histories = plan.read(PATCHES, ["split", "intact_until", "destroyed_by"], site=site.name)
    return dates_with_both_classes(histories, site_dates(site, plan).later, plan.study.destruction.snap_days)


@dataclass(frozen=True)
class LabelledImages:
    site: str
    assessments: AssessmentSettings
    baseline: Image
    later: dict[datetime.date, Image]


def _labelled_images(_: Destruction, plan: StudyPlan) -> Selection[list[LabelledImages]]:
    sites = training_sites(plan.study)
    days = [(site, date) for site in sites for date in [None, *training_dates(site, plan)]]
    fingerprint = [(date, image_on(site, date, plan).fingerprint) for site, date in days]

    def images_of(site: Site) -> LabelledImages:
        later = {date: image_on(site, date, plan).image() for date in training_dates(site, plan)}
        return LabelledImages(site.name, assessment_settings(site, plan), image_on(site, None, plan).image(), later)

    settings = [assessment_settings(site, plan) for site in sites]
    return Selection(
        {"labelled images": fingerprint or None, "assessments": settings or None},
        lambda: [images_of(site) for site in sites],
    )


def _if_trained(model: Destruction, _: StudyPlan) -> Destruction | None:
    return None if model.weights else model


def _kept_model(model: Destruction, _: object = None) -> dict[str, Any] | None:
    if model.weights is None:
        return None
    from ...models.destruction.model_files import load_kept_model

    return load_kept_model(model.weights.one(), model.pixel_m, model.patch_px, model.split)


@step(
    PATCH_NETWORKS,
    over=ONE_MODEL,
    after=[Upstream(SCENES, lambda _, plan: [scenes_key(site) for site in training_sites(plan.study)])],
    version=2,
    check=_kept_model,
    is_costly=True,
)
def patch_networks(
    model: Annotated[Destruction, Keys("weights", "pixel_m", "patch_px", "split")],
    training: Annotated[Destruction | None, Keys("architecture", "snap_days", of=_if_trained)],
    patches: TrainingPatches,
    points: Annotated[pl.DataFrame, Rows(DAMAGE_LABELS, _training_keys)],
    images: Annotated[list[LabelledImages], Selected(_labelled_images)],
    backend: Annotated[str, Unchecked(lambda _, plan: plan.study.compute.backend)],  # All train at full precision.
    models: LakeModels,
) -> pl.DataFrame:
    from ...models.destruction.first_stage import LabelledSite, train_network
    from ...models.destruction.model_files import save_model
    from ...models.destruction.networks import Settings

    with models.training_folder() as folder:
        if kept := _kept_model(model):
            parts = {name: part for name, part in kept.items() if name != "smoother"}
        else:
            assert training
            sites = []
            for own in (own for own in images if own.later or own.assessments.areas):  # A few verdicts teach nothing.
                ruins = own.assessments.read(points.filter(site=own.site)).ruins.filter(is_old=False)
                sites.append(LabelledSite(patches.filter(site=own.site), ruins, own.baseline, own.later))
            settings = Settings.for_training(training.architecture, model.pixel_m, model.patch_px)
            parts = train_network(sites, settings, model.split, training.snap_days, backend, folder, models.features)
        weights = models.keep(save_model(parts, folder / "network.pt"))
    design = parts["network"]["settings"]
    return pl.DataFrame([{"weights": weights, "architecture": design["architecture"], "settings": json.dumps(design)}])
