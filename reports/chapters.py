"""The report's chapters: one for each survey, site, audit and scan, with a part for all and one for the analyst."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import polars as pl
from matplotlib.figure import Figure

from . import tables
from .answers.answer import Answer
from .answers.destruction import destruction_answer
from .answers.fairness import fairness_answer
from .answers.objects import object_totals, objects_answer
from .answers.poverty import poverty_answer
from .background import Background, Pictures, SitePictures, SiteSettings
from .figures import destruction, detection, fairness, poverty, poverty_maps
from .maps.damage import Damage
from .maps.poverty import PovertyMap
from .maps.site import SiteMap
from .tables import Table
from .views import Views
from .wording import counted, day, model_in_words

INDEX_NEGATIVE_SHARE = 0.05


@dataclass(frozen=True)
class Part:
    notes: list[str] = field(default_factory=list)
    charts: Mapping[str, Callable[[], Figure | None]] = field(default_factory=dict)
    """By caption. They are drawn only for the page."""
    tables: list[Table] = field(default_factory=list)


@dataclass(frozen=True)
class Chapter:
    answer: Answer
    for_everyone: Part
    for_the_analyst: Part
    map: PovertyMap | SiteMap | None = None


def chapters_of(views: Views, background: Background, pictures: Pictures) -> list[Chapter]:
    surveys = views.names("survey", "poverty_scores", "poverty_areas")
    found = [_survey(views, name, background.poverty_lines.get(name)) for name in surveys]
    found.sort(key=lambda chapter: chapter.map is None)
    for name, settings in background.sites.items():
        if damage := Damage.of(views, name, settings):
            found.append(_site(views, name, settings, damage, pictures.sites.get(name, SitePictures())))
    found += [_audit(views, name) for name in views.names("audit", "fairness_gaps")]

    scans = views.query("SELECT DISTINCT imagery, detector FROM coverage ORDER BY ALL")
    for imagery, detector in scans.rows():
        name = imagery if scans["detector"].n_unique() == 1 else f"{imagery}, by {detector}"
        found.append(_scan(views, name, imagery, detector, pictures))
    for detector in sorted(set(views.names("detector", "detector_scores")) - set(scans["detector"])):
        found.append(_scan(views, detector, None, detector, pictures))
    return found


def _survey(views: Views, name: str, poverty_line: float | None) -> Chapter:
    drawn = {
        "Observed against predicted: points on the line are predicted exactly": poverty.observed_and_predicted,
        "What the features alone say of each box of the map": poverty_maps.box_map,
        "SHAP summary: each dot is a cluster, and dots to the right raise its prediction": poverty.shap_summary,
        "Dependence: how the mean effect of each leading feature changes with its value": poverty.dependence,
        "Importance and ablation": poverty.importance_and_ablation,
        "Threshold sweep": poverty.threshold_sweep,
    }
    charts = {caption: partial(draw, views, name) for caption, draw in drawn.items()}
    return Chapter(
        poverty_answer(views, name, poverty_line),
        Part(_of_districts(views, name), tables=[tables.poverty_districts(views, name)]),
        Part(_of_model(views, name), charts, [tables.poverty_scores(views, name)]),
        PovertyMap.of(views, name),
    )


def _of_districts(views: Views, survey: str) -> list[str]:
    areas, target = views.areas(survey), views.target(survey)
    if areas.is_empty():
        return ["With no districts to draw, what this survey shows is in the part for the analyst."]
    notes = [
        "Each estimate joins the survey with what is seen from above. Districts whose ranges overlap may be alike.",
        f"A higher {target.name} is taken to mean {'poorer' if target.higher_is_poorer else 'richer'}.",
    ]
    values = views.rows("clusters", survey=survey)["target"]
    if (values < 0).sum() > INDEX_NEGATIVE_SHARE * len(values):
        notes.append("It is an index: its values rank places, and have no unit.")
    if unsampled := areas.filter(n_clusters=0).height:
        notes.append(f"The survey did not visit {unsampled:,} of the districts, so their ranges are wider.")
    if areas["is_benchmarked"].any():
        notes.append("Together, the districts agree with the survey's national figures.")
    return notes


def _of_model(views: Views, survey: str) -> list[str]:
    notes = []
    for row in views.rows("poverty_scores", survey=survey, is_headline=True).to_dicts():
        model, unseen = model_in_words(row["feature_set"], row["model"]), f"{row['n']:,} clusters that it had not seen"
        if row["r2"] <= 0:
            notes.append(f"The {model} predicts {unseen} no better than their average does.")
        else:
            span = f" (90% interval {max(row['r2_low'], 0):.0%} to {row['r2_high']:.0%})" if row["r2_low"] else ""
            notes.append(f"The {model} explains {row['r2']:.0%} of the differences among {unseen}{span}.")
        notes.append(f"Its 90% intervals hold {row['interval_coverage']:.0%} of them.")
    if left_out := views.rows("clusters", survey=survey)["excluded"].count():
        notes.append(f"{counted(left_out, 'cluster')} could not be used.")
    return notes + views.areas(survey)["why_no_rate"].drop_nulls().head(1).to_list()


def _site(views: Views, name: str, settings: SiteSettings, damage: Damage, pictures: SitePictures) -> Chapter:
    notes = []
    if damage.assessed_ruins is None:
        notes.append(f"Each mark is a square of {damage.side_m:.0f} m, and may hold several buildings.")
    if pictures.later:
        notes.append("The images are levelled in brightness.")
    elif damage.assessed_ruins is None:
        notes.append("The site's images could not be read when this page was made.")
    if settings.counted != ["destroyed"]:
        notes.append(f"These classes of damage count as destroyed: {', '.join(settings.counted)}.")
    timeline = views.rows("destruction_timeline", site=name)
    if settings.baseline and (older := timeline.select(pl.max("n_destroyed_at_baseline")).item()):
        notes.append(f"By {day(settings.baseline)}, {counted(older, 'square')} held a ruin already.")
    if timeline["people"].count():
        notes.append("People are those who lived in the buildings. They are no count of casualties.")
    if timeline["is_provisional"].any():
        notes.append("Later images may revise the last two dates.")
    through_time = {"What is destroyed by each date, with its range": partial(destruction.timeline, views, name)}

    reasons = views.rows("event_study", site=name)["reason"].drop_nulls().unique().sort()
    limits = [f"There is no event study: {reason}" for reason in reasons]
    if not timeline["is_validated"].any():
        limits.append("No model has been tested here. That takes images, and assessed ground of both kinds.")
    charts = {
        "Precision and recall of both stages": partial(destruction.precision_recall, views, name),
        "Event study": partial(destruction.event_study, views, name),
    }
    return Chapter(
        destruction_answer(views, name, settings, damage),
        Part(notes, through_time, [tables.site_districts(views, name), tables.site_dates(views, name)]),
        Part(limits, charts, [tables.site_scores(views, name)]),
        SiteMap.of(views, name, settings, damage, pictures),
    )


def _audit(views: Views, name: str) -> Chapter:
    notes = [
        "Each place in a group is compared with an equally poor place outside it.",
        "The cost is for a programme that reaches the fifth of places which the map calls poorest.",
    ]
    costs = {"The share of the truly poorest places that aid would miss": partial(fairness.costs, views, name)}
    charts = {
        "Gaps in prediction error. A hollow dot marks groups that cannot be compared.": partial(
            fairness.gaps, views, name
        ),
        "Balance before and after matching, in each covariate's worst test": partial(fairness.balance, views, name),
    }
    return Chapter(
        fairness_answer(views, name),
        Part(notes, costs, [tables.fairness_verdicts(views, name)]),
        Part(charts=charts, tables=[tables.fairness_sentences(views, name)]),
    )


def _scan(views: Views, name: str, imagery: str | None, detector: str, pictures: Pictures) -> Chapter:
    """With no imagery, of a detector that has scanned nothing."""
    scores = views.rows("detector_scores", detector=detector)
    notes = [f"Detections count from a score of {score:g}." for score in scores["min_score"].head(1)]
    for row in scores.filter(class_name="all").drop_nulls("ap50").to_dicts():
        found = f"finds {row['recall_at_min_score']:.0%} of an average class (AP50 {row['ap50']:.2f})"
        notes.append(f"On labelled {row['scored_on']} ground, the detector {found}.")
    charts = {"Scores by class": partial(detection.class_scores, views, detector)}
    totals = object_totals(views, imagery, detector)
    answer = objects_answer(views, totals, name)
    if imagery is None:
        return Chapter(answer, Part(), Part(notes, charts))

    charts["Coverage"] = partial(detection.coverage, views, imagery, detector)
    windows = pictures.windows.get((imagery, detector), [])
    withheld = ["No pixels are shown, since they could show where a survey's clusters are."] if windows is None else []
    caption = "Sample windows, drawn at random, with the objects that were counted"
    samples = {caption: partial(detection.sample_windows, windows or [])}
    return Chapter(answer, Part(withheld, samples, [tables.objects(totals)]), Part(notes, charts))
