"""UNOSAT's damage points, in any of its layouts: a date column and a class column for each round of assessment."""

import re
from pathlib import Path

import polars as pl

from ..core.errors import EarthtallyError
from .table_files import located, refuse_if_huge
from .tables import Table
from .vectors import VECTOR_SUFFIXES, list_layers, read_layer

# On names with only their letters and digits left. A shapefile cuts names to ten characters, anywhere.
CLASS_NAME = re.compile(r"(maind[a-z]*|d(a|a?mg?|amage)(site?)?cl[a-z]*|damage)(\d*)")
DATE_NAME = re.compile(r"(sens?(or)?d(t|te|a|at|ate)?)(\d*)")
OTHER_DATE_NAME = re.compile(r"((image|img|assessment|acquisition)?date)(\d*)")

NOT_ASSESSED = ("0", "none", "not assessed", "no data")
CODES = {1: "destroyed", 2: "severe", 3: "moderate", 4: "possible", 6: "none"} | dict.fromkeys(
    (5, 7, 8, 9, 10, 11), "other"
)
WORDS = {
    r"(completely |totally )?destroyed( building| structure)?": "destroyed",
    r"severe(ly)?( damaged?)?": "severe",
    r"moderate(ly)?( damaged?)?": "moderate",
    r"possibl[ey]( damaged?)?": "possible",
    r"no( visible)? damage|undamaged|not damaged": "none",
    r".*crater.*|.*demoli(tion|shed).*|possible damage from adjacent.*|other|razed area": "other",
}


def read_damage(path: Path, key: str) -> pl.DataFrame:
    """Columns lon, lat, date and damage: a row for each point and each assessment that classed it."""
    if path.suffix.lower() not in VECTOR_SUFFIXES:
        return _assessments(Table.from_file(path), key)
    refuse_if_huge(path)
    tables = []
    for dataset, layer, kind in list_layers(path):
        if "Polygon" not in kind and "Line" not in kind:
            attributes, shapes = read_layer(path, dataset, layer)
            if all(shape is None or "Point" in shape.geom_type for shape in shapes):
                tables.append(Table.of(path.name, located(attributes, shapes), True))
    if not tables:
        raise EarthtallyError(
            f"{path.name} holds polygons, not points. A damage grid does not say which building fell: "
            f"use UNOSAT's point file ({key})."
        )
    assessed = [table for table in tables if _named(table, CLASS_NAME)] or tables[:1]
    return pl.concat(_assessments(table, key) for table in assessed)


def damage_class(spelling: str) -> str | None:
    words = " ".join(spelling.lower().replace("_", " ").split())
    if code := re.fullmatch(r"(\d+)([.,]0+)?", words):
        return CODES.get(int(code[1]))
    return next((name for pattern, name in WORDS.items() if re.fullmatch(pattern, words)), None)


def _assessments(table: Table, key: str) -> pl.DataFrame:
    places, rounds = table.locations(None, None, ""), _rounds(table, key)
    frames = []
    for (date_column, class_column), dates in zip(rounds, table.dates(*(date for date, _ in rounds)), strict=True):
        spelled = _assessed(table, class_column)
        classes = {spelling: damage_class(spelling) for spelling in spelled.drop_nulls().unique()}
        damage = spelled.replace_strict(classes, default=None, return_dtype=pl.String)
        if (unknown := spelled.is_not_null() & damage.is_null()).any():
            raise table.fault(class_column, unknown, "which is not a damage class that earthtally knows")
        if (unplaced := damage.is_not_null() & places["lon"].is_null()).any():
            raise table.fault(class_column, unplaced, "but the row has no location")
        dates = dates.set(dates.dt.year().fill_null(0) <= 1900, None)  # How a shapefile can spell no date.
        if (undated := damage.is_not_null() & dates.is_null()).any():
            if dates.drop_nulls().n_unique() != 1:
                raise table.fault(class_column, undated, f'but has no date, and "{date_column}" holds no single one')
            dates = dates.fill_null(dates.max())
        frames.append(places.with_columns(date=dates, damage=damage).drop_nulls("damage"))
    if (points := pl.concat(frames)).is_empty():
        raise EarthtallyError(f"{table.name} classes no point ({key}).")
    return points


def _assessed(table: Table, column: str) -> pl.Series:
    text = table.text(column)
    return text.set(text.str.to_lowercase().str.replace(r"[.,]0+$", "").is_in(NOT_ASSESSED).fill_null(False), None)


def _named(table: Table, pattern: re.Pattern[str]) -> dict[str, str]:
    """The columns whose names fit, each with the number at its end."""
    fits = {name: pattern.fullmatch(re.sub(r"[^a-z0-9]", "", name.lower())) for name in table.cells.columns}
    return {name: fit.groups()[-1] for name, fit in fits.items() if fit}


def _rounds(table: Table, key: str) -> list[tuple[str, str]]:
    """Each class column with its date column."""
    dates, classes = _named(table, DATE_NAME) or _named(table, OTHER_DATE_NAME), _named(table, CLASS_NAME)
    for name in table.cells.columns if len(classes) < len(dates) else []:
        # A spelling of the name that we have not met, known by its words.
        words = _assessed(table, name).drop_nulls().unique()
        if name not in classes and 0 < len(words) < 20 and all(not w[0].isdigit() and damage_class(w) for w in words):
            classes[name] = re.sub(r"\D", "", name)
    if len(dates) != len(classes):  # Columns laid out for rounds still to come are empty.
        dates, classes = ({n: s for n, s in named.items() if _assessed(table, n).count()} for named in (dates, classes))
    if not classes or len(dates) != len(classes):
        raise EarthtallyError(
            f"{table.name} has the date columns {list(dates)} and the class columns {list(classes)}, but each round "
            f"needs one of each, such as SensorDate and Main_Damage_Site_Class ({key})."
        )

    by_number = {number: name for name, number in dates.items()}
    if len(by_number) == len(dates) and set(by_number) == set(classes.values()):
        return [(by_number[number], name) for name, number in classes.items()]
    order = [name for name in table.cells.columns if name in dates or name in classes]
    if set(order[::2]) == set(dates):
        return list(zip(order[::2], order[1::2], strict=True))

    from scipy.optimize import linear_sum_assignment

    # The columns were reordered: a date and its class are filled in the same rows.
    def misfit(date: str, name: str) -> float:
        apart = (table.text(date).is_null() != _assessed(table, name).is_null()).sum()
        return float(apart) + 0.01 * (dates[date] != classes[name])

    chosen = linear_sum_assignment([[misfit(date, name) for name in classes] for date in dates])[1]
    return [(date, list(classes)[index]) for date, index in zip(dates, chosen, strict=True)]
