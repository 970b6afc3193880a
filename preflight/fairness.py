"""An audit's places, maps and groups."""

import numpy as np

from ..assets.fairness.audits import audit_predictions, higher_is_poorer, matched_pairs
from ..core.errors import listed
from ..models.fairness.nightlight_models import MODELS
from ..sources.audits import read_groups, read_outcomes
from ..sources.published_maps import map_values
from ..study.fairness import Audit
from . import speeds, words
from .checklist import Checklist, Reading

FEW_PLACES = 50
MODELS_OF_A_SURVEY = 20


def check_audit(audit: Audit, checklist: Checklist) -> None:
    survey = checklist.plan.study.surveys[audit.survey] if audit.survey else None
    maps = MODELS_OF_A_SURVEY
    if not survey:
        with checklist.reading(audit, "table") as reading:
            maps = _describe_predictions(reading, audit, checklist)

    with checklist.reading(audit, "groups") as reading:
        places = read_groups(audit, survey)
        for group in (groups := places.groups()):
            inside, outside, unknown = (
                (group.values == 1).sum(),
                (group.values == 0).sum(),
                np.isnan(group.values).sum(),
            )
            rest = f", and {unknown:,} are unknown" if unknown else ""
            reading.facts.append(f"{inside:,} places {group.phrase} are set against {outside:,} others{rest}.")
            if min(inside, outside) < FEW_PLACES:
                reading.doubts.append(f"With so few places, only a very large bias can show for {group.name}.")
        amounts, _ = places.covariates()
        exact = [name for name in audit.match_on if name not in amounts]
        ways = [f"by nearness in {listed(amounts)}"] if amounts else []
        ways += [f"exactly in {listed(exact)}"] if exact else []
        reading.facts.append(f"They are matched {', and '.join(ways)}.")
        for outcome, errors in places.errors().items():
            reading.facts.append(f'The standard error of "{outcome}" {words.spread(errors)}.')
        checklist.expect(
            matched_pairs, maps * len(groups) * places.located.height * speeds.MATCH_S + 1, audit=audit.name
        )


def _describe_predictions(reading: Reading, audit: Audit, checklist: Checklist) -> int:
    """Gives the number of maps that will be tested."""
    places = read_outcomes(audit)
    located, table, maps = places.located, places.table, 0
    columns = words.coordinates(*table.location_columns(audit.lon, audit.lat, audit.key()))
    where = words.extent(located["lon"].to_numpy(), located["lat"].to_numpy())
    reading.facts.append(
        f"{table.name}: {located.height:,} of {table.cells.height:,} rows are placed {columns}, {where}."
    )

    outcomes: list[str] = [*(audit.predictions or audit.outcomes or []), *audit.rasters]
    for outcome in dict.fromkeys(outcomes):
        meaning = "poorer" if higher_is_poorer(outcome, audit.higher_is) else "richer"
        reading.facts.append(f'"{outcome}" {words.spread(places.numbers(outcome, "outcomes"))}. Higher is {meaning}.')
        given = {name: places.numbers(name, f"predictions.{outcome}") for name in audit.predictions.get(outcome, [])}
        given |= {
            name: map_values(files, located, audit.box_km) for name, files in audit.rasters.get(outcome, {}).items()
        }
        for name, values in given.items():
            reading.facts.append(
                f'Its map "{name}" has {np.isfinite(values).sum():,} places, and {words.spread(values)}.'
            )
        maps += len(given) + len(MODELS) * bool(audit.nightlights)
        if audit.nightlights:
            seconds = speeds.NIGHTLIGHT_MODELS_S + speeds.NIGHTLIGHT_PLACE_S * located.height
            checklist.expect(audit_predictions, seconds, audit=audit.name)
    if audit.nightlights and audit.region:
        lights, regions = places.numbers(audit.nightlights, "nightlights"), places.regions(audit.region).max()
        reading.facts.append(f'"{audit.nightlights}" {words.spread(lights)}. {regions:,} regions are held out in turn.')
    return maps
