"""The sections that name audits."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.paths import Paths
from .section import Named, OneOrMore, Positive


class Audit(Named):
    """A test of whether predictions err differently for a group of places."""

    table: Paths | None = None
    """A table with a row per place. With `survey`, by default the survey's own."""
    id: str | None = None
    """The column of place ids."""
    lat: str | None = None
    """The column of latitudes. Usual names are found."""
    lon: str | None = None
    """The column of longitudes. Usual names are found."""
    outcomes: OneOrMore[str] | None = None
    """The columns of observed values. With `predictions`, by default its keys."""
    groups: OneOrMore[str]
    """`COLUMN=VALUE`, `COLUMN>NUMBER`, or `COLUMN`: above its median, the larger of two values, or each category."""
    match_on: OneOrMore[str]
    """The columns in which matched places should be alike. Categories are matched exactly."""
    nightlights: str | None = None
    """The column of nightlights, to fit the paper's models on."""
    region: str | None = None
    """With `nightlights`: the column of regions, which stay whole in one fold."""
    population: str | None = None
    """With `nightlights`: the column that balances the folds. By default each place counts as one."""
    predictions: dict[str, OneOrMore[str]] = {}
    """Anyone's predictions, as `{ OUTCOME = [columns] }`."""
    rasters: dict[str, dict[str, Paths]] = {}
    """Published maps, as `{ OUTCOME = { MODEL = file } }`: rasters, or tables of tiles with their centres."""
    box_km: Annotated[float, Field(gt=0, le=200)] | None = None
    """Read those over a square this wide, for displaced locations. By default the survey's, or else at each place."""
    outcome_se: dict[str, str | Annotated[float, Field(ge=0)]] = {}
    """Each outcome's standard error, as `{ OUTCOME = column or number }`. A survey of households gives its own."""
    higher_is: dict[str, Literal["richer", "poorer"]] = {}
    """What a higher value of each outcome means. By default the survey says, or a name with `poor` or `pov` in it."""
    survey: str | None = None
    """A survey of this study, to audit its held-out predictions."""
    distance: Literal["standardised", "mahalanobis"] = "standardised"
    """How alike two places are."""
    caliper: Positive | None = None
    """Drop a place whose nearest control is farther than this, in standard deviations."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        origins = sum(map(bool, (self.nightlights, self.predictions, self.survey)))
        if origins > 1 or not (origins or self.rasters):
            raise ValueError('needs exactly one of "nightlights", "predictions" and "survey", or else "rasters"')
        needed = ["table", "id"] if self.table or not self.survey else []
        for field in [*needed, *(["outcomes", "region"] if self.nightlights else [])]:
            if not getattr(self, field):
                raise ValueError(f'needs "{field}"')
        if self.outcomes and not (self.nightlights or self.survey):
            listed, given = (
                {name.casefold() for name in names} for names in (self.outcomes, self.predictions | self.rasters)
            )
            if listed != given:
                raise ValueError(f'has "{min(listed ^ given)}" in only one of "outcomes" and "predictions"')
        return self
