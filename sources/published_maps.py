"""Someone else's poverty map, as a raster or as a table of tiles, read at some places."""

from pathlib import PurePosixPath

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.errors import EarthtallyError, listed
from ..core.paths import Paths
from .archives import COMPRESSIONS, zip_names
from .layout import Wanted, named
from .raster_files import RASTER_SUFFIXES
from .rasters import box_means
from .tables import USUAL_LAT, USUAL_LON, Table

GRID_SUFFIXES = (*RASTER_SUFFIXES, ".nc", ".h5", ".hdf")
AT_A_PLACE_KM = 0.001
NOT_A_VALUE = named(*USUAL_LAT, *USUAL_LON, "quadkey", "id", "fid", "error", "se", "std*", "*_id", "*_se", "*_error")


def map_values(files: Paths, places: pl.DataFrame, box_km: float | None) -> np.ndarray:
    """The map's mean in the box around each place (lon, lat), over the part that it covers. NaN where it has none."""
    lon, lat = places["lon"].to_numpy(), places["lat"].to_numpy()
    bounds = ground.square_bounds(lon, lat, 1000 * (box_km or AT_A_PLACE_KM))
    if not _is_raster(files):
        return _from_tiles(*_tiles(files), lon, lat, bounds)
    means = box_means(files, bounds)
    if len(means.bands) > 1:
        raise EarthtallyError(f"{files.key} has the bands {listed(means.bands)}. Give a raster of one.")
    return means.mean[:, 0]


def _is_raster(files: Paths) -> bool:
    first = files.names()[0]
    names = zip_names(files.file(first)) if first.lower().endswith(".zip") else [first]
    unpacked = (
        path.stem if (path := PurePosixPath(name.lower())).suffix in COMPRESSIONS else path.name for name in names
    )
    return any(name.endswith(GRID_SUFFIXES) for name in unpacked)


def _tiles(files: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lon, lat and value of each. The value is the one column of numbers, or that which `variable` names."""
    plain = Paths(files.patterns, files.root, files.key, missing=files.missing, servers=files.servers)
    table = Table.read(plain, Wanted([named(*USUAL_LON, "quadkey")]))
    numeric = [name for name in table.cells.columns if not table.holds_words(name) and table.text(name).count()]
    if not (fitting := [name for name in numeric if not NOT_A_VALUE(name)]):
        raise EarthtallyError(f"{table.name} has no column of values ({files.key}).")
    by_model = list(filter(named(files.key.rpartition(".")[2]), fitting))
    column = files.choose(files.root / table.name, "variable", numeric, by_model or fitting)
    if (quadkeys := table.find("quadkey")) and not table.find(*USUAL_LON):
        centres = _centres(table.ids(quadkeys))
    else:
        centres = table.locations(None, None, files.key)
    rows = centres.with_columns(value=table.measures(column)).drop_nulls()
    if rows.select("lon", "lat").n_unique() < 2:
        raise EarthtallyError(f"{table.name} has too few tiles with a value ({files.key}).")
    return rows["lon"].to_numpy(), rows["lat"].to_numpy(), rows["value"].to_numpy()


def _centres(quadkeys: pl.Series) -> pl.DataFrame:
    """A spreadsheet drops their leading zeros, so all are taken to be as long as the longest."""
    zoom = len(max(quadkeys, key=len))
    column, row = (
        (quadkeys.str.replace_many(list("0123"), list(bits)).str.to_integer(base=2, strict=False).to_numpy() + 0.5)
        / 2**zoom
        for bits in ("0101", "0011")
    )
    return pl.DataFrame(
        {"lon": column * 360 - 180, "lat": np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * row))))}, nan_to_null=True
    )


def _from_tiles(
    tile_lon: np.ndarray, tile_lat: np.ndarray, values: np.ndarray, lon: np.ndarray, lat: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """The mean of the tiles that are centred in each box or, with none, the tile that the place lies in or beside."""
    from scipy.spatial import KDTree

    tree = KDTree(np.unique(ground.in_space(tile_lon, tile_lat), axis=0))
    side_m = np.median(np.asarray(tree.query(tree.data[:: 1 + len(tree.data) // 5000], 2)[0])[:, 1])
    tiles = KDTree(ground.in_space(tile_lon, tile_lat))
    nearest = np.append(values, np.nan)[tiles.query(ground.in_space(lon, lat), distance_upper_bound=side_m)[1]]
    box, tile = shapely.STRtree(np.asarray(shapely.points(tile_lon, tile_lat))).query(
        ground.boxes(bounds), predicate="intersects"
    )
    counts = np.bincount(box, minlength=len(lon))
    return np.where(counts, np.bincount(box, values[tile], len(lon)) / counts.clip(1), nearest)
