"""Named areas, such as the districts of a poverty map or of a site."""

import re

import numpy as np
import polars as pl
import shapely

from ..core.areas import NamedAreas
from ..core.errors import EarthtallyError, listed
from ..study.destruction import Districts
from ..study.poverty import Map
from .table_files import located
from .tables import Table
from .vectors import read_polygons

WHOLE_AREA = "all"
TOUCHING_DEGREES = 1e-3
# Columns in which the islands of one area differ too.
OF_EACH_POLYGON = re.compile(r"^(f?id|objectid.*|ogc_fid)$|area|leng|perim|km|^geometry\.", re.IGNORECASE)


def read_named_areas(wanted: Map | Districts) -> NamedAreas:
    """Polygons that share an id, or else a name, are one area."""
    files = wanted.area if isinstance(wanted, Map) else wanted.file
    assert files
    keys, others, found = [], [], []
    for path in files.all():
        attributes, shapes = read_polygons(path, files, wanted.id or wanted.name)
        if len(shapes):
            table = Table(path.name, located(attributes, shapes), files)
            keys += ids_and_names(table, wanted)
            others.append(table.cells.select(name for name in table.cells.columns if not OF_EACH_POLYGON.search(name)))
            found += list(shapes)
    if not found:
        raise EarthtallyError(f"{files.key} holds no polygon.")

    members: dict[str, list[int]] = {}
    for index, (key, _) in enumerate(keys):
        members.setdefault(key, []).append(index)
    shapes = np.array(found)
    if wanted.name and not wanted.id and len(members) < len(shapes):
        _require_one_area_each(members, shapes, pl.concat(others, how="diagonal"), wanted, files.key)

    names = {key: keys[own[0]][1] for key, own in members.items()}
    outlines = {key: shapely.union_all(shapes[own]) for key, own in members.items()}
    if flat := [names[key] for key, outline in outlines.items() if not shapely.area(outline) > 0]:
        raise EarthtallyError(f'The outline of "{flat[0]}" encloses no ground. Mend or delete it ({files.key}).')
    return NamedAreas.of(names, outlines)


def ids_and_names(table: Table, wanted: Map | Districts) -> list[tuple[str, str]]:
    """Of each row's area. Either stands in for the other."""
    ids, names = (_column(table, wanted, field) for field in ("id", "name"))
    whole = [WHOLE_AREA] * table.cells.height
    return list(zip(ids or names or whole, names or ids or whole, strict=True))


def _column(table: Table, wanted: Map | Districts, field: str) -> list[str] | None:
    if not (name := getattr(wanted, field)):
        return None
    column = table.column(name, wanted.key(field))
    if table.cells[column].has_nulls():
        raise table.fault(column, table.cells[column].is_null(), f"but every area needs its {field}")
    return table.cells[column].to_list()


def _require_one_area_each(
    members: dict[str, list[int]], shapes: np.ndarray, attributes: pl.DataFrame, wanted: Map | Districts, key: str
) -> None:
    """Polygons with one name may be an area's islands, its subdivisions, or two districts that are called alike."""
    repeated = {name: own for name, own in members.items() if len(own) > 1}
    are_subdivisions = 2 * len(repeated) > len(members)
    tree = shapely.STRtree(shapes)
    for name, own in repeated.items():
        differing = [column for column in attributes.columns if attributes[column][own].n_unique() > 1]
        rest = attributes.filter(~np.isin(np.arange(len(shapes)), own))
        differ_in_a_parent = any(rest[c].is_in(attributes[c][own].implode()).any() for c in differing)
        pieces = _apart(shapes[own])
        if len(pieces) == 1:
            is_one = are_subdivisions or not differ_in_a_parent
        else:
            # Between islands lies no other area. Where the file says more than the name, islands say the same.
            gaps = shapely.shortest_line(pieces[0], pieces[1:])
            gap, other = tree.query(gaps, predicate="intersects")
            is_crossed = shapely.length(shapely.intersection(gaps[gap], shapes[other])) > TOUCHING_DEGREES
            are_islands = set(other[is_crossed]) <= set(own)
            is_one = are_islands if are_subdivisions else not differing and (attributes.width > 1 or are_islands)
        if not is_one:
            columns = f" ({listed(differing)})" if differing else ""
            raise EarthtallyError(
                f'{len(own)} polygons of {key} are called "{name}", and may be different areas. Set '
                f'{wanted.key("id")} to a column that tells them apart{columns}, or to "{wanted.name}" if they are one.'
            )


def _apart(shapes: np.ndarray) -> np.ndarray:
    """The shapes, with those that touch joined."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = shapely.STRtree(shapes).query(shapes, predicate="dwithin", distance=TOUCHING_DEGREES)
    count, piece = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs))), directed=False)
    return np.array([shapely.union_all(shapes[piece == index]) for index in range(count)])
