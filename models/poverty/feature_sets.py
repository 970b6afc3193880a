"""Which feature sets a survey has, and which of them leads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import polars as pl

from ...core.errors import EarthtallyError, suggest
from .features import COMBINED, LEVELS, WEIGHTINGS, Features, ObjectSet, combine


@dataclass(frozen=True)
class FeatureSources:
    """The names of what a survey takes features from, each in the study's order."""

    detectors: list[str]
    columns: list[str]
    rasters: list[str]
    objects: list[str]

    @property
    def main_sets(self) -> list[str]:
        """One set from each source."""
        return [*(ObjectSet(detector).name for detector in self.detectors), *self.columns, *self.objects, *self.rasters]

    @property
    def possible_sets(self) -> list[str]:
        of_objects = [ObjectSet(*parts).name for parts in product(self.detectors, LEVELS, WEIGHTINGS)]
        return [*self.main_sets, *of_objects, COMBINED]

    @property
    def default_headline(self) -> str:
        return self.main_sets[0] if self.detectors or len(self.main_sets) == 1 else COMBINED

    def exclude_lacking(self, clusters: pl.DataFrame, sets: dict[str, Features]) -> pl.DataFrame:
        """A cluster that one source cannot describe is left out of all, so that their scores compare like with like."""
        for name in self.main_sets:
            reason = f"no value in {name}" if name in self.columns else f"under half of its box is observed in {name}"
            unusable = pl.when(pl.col("cluster_id").is_in(sets[name].lacking())).then(pl.lit(reason))
            clusters = clusters.with_columns(excluded=pl.coalesce("excluded", unusable))
        return clusters

    def with_combined(self, sets: dict[str, Features]) -> dict[str, Features]:
        """Adds the set that puts one from each source side by side, if there are several and all are at hand."""
        if len(self.main_sets) < 2 or not set(self.main_sets) <= set(sets):
            return sets
        return sets | {COMBINED: combine({name: sets[name] for name in self.main_sets})}


@dataclass(frozen=True)
class Headline:
    """The feature set and model to lead with. They are fixed in advance, since the best of a grid flatters."""

    feature_set: str
    model: str

    def require_among(self, sets: list[str], key: str) -> None:
        if self.feature_set not in sets:
            advice = suggest(self.feature_set, sets)
            raise EarthtallyError(f'{key} is "{self.feature_set}", which is not a feature set. {advice}')


def leading_model(models: Sequence[str]) -> str:
    return next(model for model in ("spatial", "gbdt", *models) if model in models)
