"""A survey laid over a map: which area each cluster is in, and whether the map must add up to the survey."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from ...core import ground
from .covariance import NO_AREA, Locations
from .direct import Direct, Membership, direct_estimates
from .indicators import Indicator, Outcome, outcomes_of
from .map_places import MapLayout
from .small_areas import Benchmark
from .target import Target

COVERED_SHARE = 0.95
MOSTLY_INSIDE = 0.8
DISPLACED_DEGREES = 0.1
"""Surveys move a cluster by up to 10 km to hide it, which may put it just over a coarse border."""
FRAME_MARGIN = 0.1
"""How far beyond its outermost clusters a survey is taken to speak for, as a share of its width. The usual gap
between its clusters is added."""


@dataclass(frozen=True)
class MappedSurvey:
    clusters: pl.DataFrame
    """All that have a target. Those that no model can use still count in the survey's own figures."""
    households: pl.DataFrame | None
    target: Target
    """Of the usable clusters."""
    higher_is_poorer: bool
    layout: MapLayout
    box_km: float

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return self._outcomes_of(self.clusters.filter(self._is_usable))

    @cached_property
    def indicators(self) -> dict[str, Indicator]:
        return {each.name: each for outcome in self._outcomes_of(self.clusters) for each in outcome.indicators}

    @cached_property
    def usable_locations(self) -> Locations:
        area = np.full(self.clusters.height, NO_AREA)
        # Areas that overlap can have no effect of their own.
        if np.bincount(self._members.cluster).max(initial=0) == 1:
            area[self._members.cluster] = self._members.area
        lon, lat = self._coordinates
        return Locations.at(lon, lat, area)[self._is_usable]

    @property
    def usable_weights(self) -> np.ndarray:
        return self._weights[self._is_usable]

    def direct(self, name: str) -> Direct:
        return direct_estimates(self.indicators[name].surveyed, self._weights, self._members, len(self.layout.areas))

    def national_shares(self, is_estimated: np.ndarray, people: np.ndarray) -> np.ndarray | None:
        """Each area's share of the country that was surveyed, or None unless the estimated areas cover the survey."""
        is_covered = self._lie_in(is_estimated)
        if self.layout.is_of_points:
            is_covered &= self._nearest_place[0] <= self.box_km
        if self._weights[is_covered].sum() < COVERED_SHARE * self._weights[self._is_located].sum():
            return None
        if self.layout.has_people:
            sizes = np.where(is_estimated & self._speaks_for(people), people, 0)
        else:
            sizes = np.bincount(self._members.area, self._weights[self._members.cluster], len(people)) * is_estimated
        return sizes / sizes.sum()

    def benchmarks(self, shares: np.ndarray) -> dict[str, Benchmark]:
        counted = np.flatnonzero(self._lie_in(shares > 0) | ~self._is_located)
        nation, found = Membership(counted, np.zeros_like(counted)), {}
        for name, indicator in self.indicators.items():
            direct = direct_estimates(indicator.surveyed, self._weights, nation, 1)
            found[name] = Benchmark(direct.estimate[0], direct.standard_error[0], shares)
        return found

    def _outcomes_of(self, clusters: pl.DataFrame) -> list[Outcome]:
        households = self.households
        if households is not None:
            numbers = clusters.select("cluster_id", cluster=pl.int_range(pl.len()))
            households = households.join(numbers, on="cluster_id", maintain_order="left")
        target = Target(clusters["target"].to_numpy(), self.target.poverty_line, self.target.whole)
        return outcomes_of(target, households, self.higher_is_poorer)

    def _lie_in(self, is_chosen_area: np.ndarray) -> np.ndarray:
        chosen = self._members.cluster[is_chosen_area[self._members.area]]
        return np.isin(np.arange(self.clusters.height), chosen)

    @cached_property
    def _members(self) -> Membership:
        areas, located = self.layout.areas, np.flatnonzero(self._is_located)
        if areas.outlines[0] is None:
            km, place = (each[located] for each in self._nearest_place)
            is_near = km <= self.box_km
            return Membership(located[is_near], self.layout.places["area"].to_numpy()[place[is_near]])
        lon, lat = self._coordinates
        cluster, area = areas.holding(lon, lat)
        strays = np.setdiff1d(located, cluster)
        if 0 < len(strays) <= (1 - MOSTLY_INSIDE) * len(located):
            points = shapely.points(lon[strays], lat[strays])
            stray, near = shapely.STRtree(areas.outlines).query_nearest(points, DISPLACED_DEGREES, all_matches=False)
            # Where clusters lie farther out too, the map is of a part of the country, and these are its neighbours.
            if len(strays) - len(stray) <= (1 - COVERED_SHARE) * len(located):
                cluster, area = np.r_[cluster, strays[stray]], np.r_[area, near]
        return Membership(cluster, area)

    @cached_property
    def _nearest_place(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's distance from it in km, and its index."""
        from scipy.spatial import KDTree

        points = Locations.at(*np.nan_to_num(self._coordinates)).points
        km, place = KDTree(self.layout.locations.points).query(points)
        return np.where(self._is_located, km, np.inf), np.asarray(place)

    def _speaks_for(self, people: np.ndarray) -> np.ndarray:
        """All the areas, unless the map reaches well beyond the clusters, as into a neighbouring country."""
        margin = FRAME_MARGIN + self._is_located.sum() ** -0.5
        if np.nansum(people[self._among_clusters(margin)]) >= COVERED_SHARE * np.nansum(people):
            return np.ones(len(people), bool)
        return self._among_clusters(0)

    def _among_clusters(self, margin: float) -> np.ndarray:
        """The areas that have a cluster, or most of their people inside the outline of all clusters."""
        lon, lat = self._coordinates[:, self._is_located]
        hull = shapely.convex_hull(shapely.multipoints(np.column_stack([ground.wrap(lon - lon[0]), lat])))
        frame = shapely.buffer(hull, margin * np.sqrt(shapely.area(hull)))
        places, count = self.layout.places.filter(pl.col("area") != NO_AREA), len(self.layout.areas)
        is_inside = shapely.contains_xy(frame, ground.wrap(places["lon"].to_numpy() - lon[0]), places["lat"].to_numpy())
        balance = np.bincount(
            places["area"], np.where(is_inside, 1, -1) * places["weight"].fill_null(0).to_numpy(), count
        )
        return (balance > 0) | np.isin(np.arange(count), self._members.area)

    @cached_property
    def _coordinates(self) -> np.ndarray:
        return self.clusters.select("lon", "lat").to_numpy().T

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.clusters["weight"].to_numpy()

    @cached_property
    def _is_located(self) -> np.ndarray:
        return self.clusters["lon"].is_not_null().to_numpy()

    @cached_property
    def _is_usable(self) -> np.ndarray:
        return self.clusters["excluded"].is_null().to_numpy()
