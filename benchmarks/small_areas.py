"""Area estimates against a known truth: real places stand as whole countries, and surveys are drawn from them.

    python benchmarks/small_areas.py DATA [SURVEYS]

The households are synthetic. Ours is beside the survey alone and beside Fay-Herriot, whose code agrees with R's.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import norm

from earthtally.core.areas import NamedAreas
from earthtally.core.paths import Paths
from earthtally.models.poverty.box_features import Boxes
from earthtally.models.poverty.fay_herriot import fay_herriot
from earthtally.models.poverty.features import SCALES, Features
from earthtally.models.poverty.map_places import lay_out_points
from earthtally.models.poverty.mapped_survey import MappedSurvey
from earthtally.models.poverty.mapping import MapFeatures, map_poverty
from earthtally.models.poverty.regressors import Scaler
from earthtally.models.poverty.target import Target
from earthtally.models.poverty.training import TrainingData
from earthtally.sources.rasters import box_means
from earthtally.sources.vectors import read_polygons

SHARE_SURVEYED = 0.3
SHARE_OF_AREAS_SKIPPED = 0.1
HOUSEHOLDS = 12
OVERSAMPLING = 3
BOX_KM = 10
LOG_SPREAD, INDEX_SPREAD = 0.55, 0.5
COLUMNS = {"mean": ("predicted", "low", "high", "direct")}
COLUMNS["rate"] = ("poverty_rate", "poverty_rate_low", "poverty_rate_high", "direct_rate")


@dataclass(frozen=True)
class Country:
    name: str
    places: pl.DataFrame
    """Columns lon, lat, area_name, population and mean."""
    features: np.ndarray
    kind: str
    """Whether households have a `consumption`, an `index`, or a `flag` that says that they are poor."""

    @property
    def line(self) -> float:
        return float(np.quantile(self.places["mean"], 0.4))

    def households(self, means: np.ndarray, random: np.random.Generator) -> np.ndarray:
        luck = random.normal(size=(len(means), HOUSEHOLDS))
        if self.kind == "flag":
            return (norm.cdf(luck) < means[:, None]).astype(float)
        if self.kind == "index":
            return means[:, None] + INDEX_SPREAD * luck
        return means[:, None] * np.exp(LOG_SPREAD * luck - LOG_SPREAD**2 / 2)

    def truths(self) -> dict[str, np.ndarray]:
        mean = self.places["mean"].to_numpy()
        if self.kind == "flag":
            return {"rate": mean}
        if self.kind == "index":
            return {"mean": mean, "rate": norm.cdf((self.line - mean) / INDEX_SPREAD)}
        return {"mean": mean, "rate": norm.cdf(np.log(self.line / mean) / LOG_SPREAD + LOG_SPREAD / 2)}


def countries(data: Path) -> Iterator[Country]:
    def rasters(places: pl.DataFrame, *files: str) -> np.ndarray:
        boxes = Boxes.around(places.with_columns(cluster_id="id"), BOX_KM)
        scales = [boxes.scaled(factor).bounds for factor in (1, *SCALES.values())]
        return np.hstack([box_means(Paths((file,), data), bounds).mean for file in files for bounds in scales])

    india = pl.read_csv(data / "audits/india_subdistricts_2011.csv").drop_nulls(["lat", "asset_poverty_rate"])
    # Some share their town's coordinates, and are still two places.
    apart = pl.col("lon") + 0.001 * pl.int_range(pl.len()).over("lon", "lat")
    india = india.with_columns(lon=apart, area_name=pl.col("district_id").cast(pl.String), mean="asset_poverty_rate")
    yield Country("India", india, india.select("nightlights", "sc_share", "st_share", "population").to_numpy(), "flag")

    benin = pl.read_csv(data / "benin/dhs_2012_clusters.csv")
    benin = benin.with_columns(area_name="commune_id", mean="wealth", population=1.0)
    layers = [f"benin/{name}.tif" for name in ("building_count", "building_area", "nightlights", "ndvi")]
    yield Country("Benin", benin, rasters(benin, *layers), "index")

    nigeria = pl.read_csv(data / "surveys/nigeria_2018.csv", infer_schema_length=None)
    file = data / "surveys/nigeria_states.geojson"
    outlines = read_polygons(file, Paths((file.name,)), None)[1]
    states = NamedAreas(*[[str(state) for state in range(len(outlines))]] * 2, outlines)
    place, state = states.holding(nigeria["lon"].to_numpy(), nigeria["lat"].to_numpy())
    nigeria = nigeria[place].with_columns(area_name=state.astype(str), mean="cons", population=1.0)
    yield Country("Nigeria", nigeria, rasters(nigeria, "surveys/nigeria_viirs_2023.tif"), "consumption")


def survey(country: Country, is_unequal: bool, random: np.random.Generator) -> pl.DataFrame:
    """Draws one survey, and returns each area's truth and estimates."""
    names = country.places["area_name"]
    areas = NamedAreas.of({name: name for name in names}, {})
    area = np.searchsorted(areas.names, names)
    people, means = (country.places[column].to_numpy() for column in ("population", "mean"))
    # Unequal chances follow the outcome itself, which is the hardest case: the features cannot explain them.
    chance = people * np.where(is_unequal & (means > np.quantile(means, 0.7)), OVERSAMPLING, 1)
    chance *= random.random(len(areas))[area] > SHARE_OF_AREAS_SKIPPED
    chance = (chance / chance.sum() * SHARE_SURVEYED * len(chance)).clip(max=1)
    order = random.permutation(len(chance))
    drawn = np.sort(order[np.diff(np.floor(np.r_[0, np.cumsum(chance[order])] + random.random())) > 0])

    values, weights, ids = (
        country.households(means[drawn], random),
        (people / chance.clip(1e-9))[drawn],
        drawn.astype(str),
    )
    clusters = country.places[drawn].select(
        "lon", "lat", cluster_id=ids, target=values.mean(1), weight=weights, excluded=None
    )
    households = pl.DataFrame({"cluster_id": ids, "people": weights, "target": values.tolist()}).explode("target")
    is_rate = country.kind == "flag"
    target = Target(values.mean(1), None if is_rate else country.line, 1 if is_rate else None)
    columns = [str(column) for column in range(country.features.shape[1])]
    data = TrainingData(clusters, target, {"all": Features([*ids], columns, country.features[drawn])}, BOX_KM)
    layout = lay_out_points(country.places.with_columns(area=area, box_id=pl.int_range(pl.len())), areas)
    features = MapFeatures({"all": Features([], columns, country.features)}, {}, are_the_surveys=True)
    mapped = MappedSurvey(clusters, households, target, is_rate, layout, BOX_KM)
    _, rows, totals = map_poverty(data, mapped, features, "spatial")

    def area_means(terms: np.ndarray) -> np.ndarray:
        return np.bincount(area, terms * people) / np.bincount(area, people)

    scaled = Scaler.fit(country.features)(country.features)
    covariates = np.column_stack([np.ones(len(areas)), *map(area_means, scaled.T[:: 1 if is_rate else 3])])
    effective = np.bincount(area[drawn], weights, len(areas)) ** 2 / np.bincount(
        area[drawn], weights**2, len(areas)
    ).clip(1e-9)
    results = []
    for name, truth in country.truths().items():
        own = rows.select("n_clusters", **dict(zip(["ours", "low", "high", "direct"], COLUMNS[name], strict=True)))
        # As is usual, the areas' variances are smoothed: a handful of clusters cannot show their own.
        surveyed = (values < country.line).mean(1) if name == "rate" and not is_rate else values.mean(1)
        direct = own["direct"].to_numpy()
        within = ((surveyed - direct[area[drawn]]) ** 2).sum() / (len(drawn) - np.isfinite(direct).sum())
        peer = fay_herriot(direct, within / effective.clip(1), covariates).estimate
        low, high = totals.select(COLUMNS[name][1:3]).row(0)
        total_holds = bool(low <= np.average(truth, weights=people) <= high)
        results.append(
            own.with_columns(indicator=pl.lit(name), truth=area_means(truth), peer=peer, total_holds=total_holds)
        )
    return pl.concat(results)


def main(data: Path, surveys: int) -> None:
    is_sampled, holds = pl.col("n_clusters") > 0, pl.col("truth").is_between("low", "high")

    def error(column: str, where: pl.Expr = is_sampled) -> pl.Expr:
        return ((pl.col(column) - pl.col("truth")) ** 2).filter(where).mean()

    print("country, weights, indicator: squared error over the survey's own, ours and Fay-Herriot's; ours over")
    print("Fay-Herriot's where no cluster lies; the share inside our 90% intervals, with clusters, without, and in all")
    for country in countries(data):
        for is_unequal in (False, True):
            rows = pl.concat(survey(country, is_unequal, np.random.default_rng(seed)) for seed in range(surveys))
            summary = rows.group_by("indicator", maintain_order=True).agg(
                ours=error("ours") / error("direct"),
                peer=error("peer") / error("direct"),
                unsampled=error("ours", ~is_sampled) / error("peer", ~is_sampled),
                held=holds.filter(is_sampled).mean(),
                held_unsampled=holds.filter(~is_sampled).mean(),
                held_whole=pl.mean("total_holds"),
            )
            for indicator, *figures in summary.rows():
                label = f"{country.name}, {'unequal' if is_unequal else 'equal'}, {indicator}"
                print("{}: {:.2f}, {:.2f}; {:.2f}; {:.0%}, {:.0%}, {:.0%}".format(label, *figures), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100)
