"""The named areas of a poverty map."""

import shapely

from ..core.errors import EarthtallyError
from .sections import Map
from .table_files import located
from .tables import Table
from .vectors import read_polygons

WHOLE_AREA = "all"


def read_named_areas(wanted: Map) -> dict[str, shapely.Geometry]:
    """Polygons that share a name are one area."""
    parts: dict[str, list[shapely.Geometry]] = {}
    for path in wanted.area.all():
        attributes, shapes = read_polygons(path, wanted.area.key)
        names = [WHOLE_AREA] * len(shapes)
        if wanted.name and len(shapes):
            table = Table.of(path.name, located(attributes, shapes), True)
            column = table.column(wanted.name, wanted.key("name"))
            if table.cells[column].has_nulls():
                raise table.fault(column, table.cells[column].is_null(), "but every area needs a name")
            names = table.cells[column].to_list()
        for name, shape in zip(names, shapes, strict=True):
            parts.setdefault(name, []).append(shape)
    if not parts:
        raise EarthtallyError(f"{wanted.area.key} holds no polygon.")
    return {name: shapely.union_all(parts[name]) for name in sorted(parts)}
