"""Feature sets: from summed objects to named features, and between long rows and a matrix."""

from dataclasses import dataclass

import numpy as np
import polars as pl

MIN_COVERAGE = 0.5
LEVELS = ("parent", "child")
WEIGHTINGS = ("counts", "confidence", "size", "confidence_size")
COMBINED = "combined"
SCALES = {"near": 1 / 3, "wide": 2}
"""The other boxes that a raster is read in, as multiples of the survey's."""


@dataclass(frozen=True)
class ObjectSet:
    """A feature set from objects. By default, the one that stands for its detector."""

    detector: str
    level: str = "parent"
    weighting: str = "counts"

    @property
    def name(self) -> str:
        return f"{self.detector}.{self.level}.{self.weighting}"


@dataclass(frozen=True)
class Features:
    ids: list[str]
    names: list[str]
    values: np.ndarray
    """Boxes × features, NaN where unobserved."""
    coverage: np.ndarray | None = None
    """The same shape: the share of the box that was observed."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, ids: list[str]) -> "Features":
        names = rows["feature"].unique().sort().to_list()
        cells = _cells(ids, names).join(rows, on=["cluster_id", "feature"], how="left", maintain_order="left")
        return cls(ids, names, cells["value"].to_numpy().reshape(len(ids), -1))

    def long(self) -> pl.DataFrame:
        coverage = np.full(self.values.shape, np.nan) if self.coverage is None else self.coverage
        return _cells(self.ids, self.names).with_columns(value=self.values.ravel(), coverage=coverage.ravel())

    def lacking(self) -> list[str]:
        """The boxes that have no value at all."""
        return np.array(self.ids)[np.isnan(self.values).all(1)].tolist()

    def ordered_as(self, names: list[str]) -> np.ndarray:
        return self.values[:, [self.names.index(name) for name in names]]


def observed(ids: list[str], names: list[str], values: np.ndarray, coverage: np.ndarray) -> Features:
    coverage = np.broadcast_to(coverage, values.shape)
    return Features(ids, names, np.where(coverage >= MIN_COVERAGE, values, np.nan), coverage)


def levels(classes: list[str], parents: list[str | None]) -> dict[str, dict[str, str]]:
    """For each level, the feature that each class adds to. A detector with no hierarchy has only parents."""
    by_parent = {name: parent for name, parent in zip(classes, parents, strict=True) if parent}
    found = {"parent": by_parent or {name: name for name in classes}}
    return found | ({"child": {name: name for name in classes}} if list(parents) != list(classes) else {})


def object_sets(
    detector: str, ids: list[str], sums: pl.DataFrame, coverage: np.ndarray, by_level: dict[str, dict[str, str]]
) -> dict[str, Features]:
    """The four weightings at each level, from sums by box and class, scaled up from the observed part of each box."""
    found = {}
    share = coverage[:, None]
    for level, feature_of in by_level.items():
        names = sorted(set(feature_of.values()))
        column = {name: names.index(feature) for name, feature in feature_of.items()}
        rows = sums.filter(pl.col("class_name").is_in(list(column))).sort("box", "class_name")
        where = rows["box"].to_numpy(), rows["class_name"].replace_strict(column, return_dtype=pl.Int64).to_numpy()
        scaled = {}
        for weighting in WEIGHTINGS[:3]:
            totals = np.zeros((len(ids), len(names)))
            np.add.at(totals, where, rows[weighting].to_numpy())
            scaled[weighting] = totals / share.clip(MIN_COVERAGE)
            found[ObjectSet(detector, level, weighting).name] = observed(ids, names, scaled[weighting], share)
        both = [f"{name}.{weighting}" for weighting in ("confidence", "size") for name in names]
        found[ObjectSet(detector, level, "confidence_size").name] = observed(
            ids, both, np.hstack([scaled["confidence"], scaled["size"]]), share
        )
    return found


def combine(sets: dict[str, Features]) -> Features:
    names = [f"{prefix}.{name}" for prefix, features in sets.items() for name in features.names]
    shares = [np.full(f.values.shape, np.nan) if f.coverage is None else f.coverage for f in sets.values()]
    ids = next(iter(sets.values())).ids
    return Features(ids, names, np.hstack([features.values for features in sets.values()]), np.hstack(shares))


def with_surroundings(
    name: str, values: np.ndarray, surroundings: dict[str, Features], like: dict[str, Features]
) -> np.ndarray:
    """A set's values, then those of its rasters at other scales, in the order that they have in `like`."""
    rasters = [raster for raster in sorted(like) if name in (raster, COMBINED)]
    return np.hstack([values, *(surroundings[raster].ordered_as(like[raster].names) for raster in rasters)])


def _cells(ids: list[str], names: list[str]) -> pl.DataFrame:
    frame = pl.DataFrame({"cluster_id": ids}, schema={"cluster_id": pl.String})
    return frame.join(pl.DataFrame({"feature": names}), how="cross", maintain_order="left_right")
