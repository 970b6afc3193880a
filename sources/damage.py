"""Damage points, in any of UNOSAT's layouts: a date column and a class column for each round of assessment."""

import datetime
import re
from pathlib import Path

import polars as pl

from ..core.errors import EarthtallyError, listed
from ..study.damage_scales import UNOSAT
from ..study.destruction import Release
from .archives import refuse_if_huge
from .damage_classes import NOT_ASSESSED, class_of_words
from .layout import NameTest, Wanted
from .spellings import word_key
from .table_files import located, read_table_file
from .tables import Table, place_columns
from .vectors import VECTOR_SUFFIXES, list_layers

# On names with only their letters and digits left, best first. A shapefile cuts names to ten characters, anywhere,
# and ArcGIS puts "d_" before a column of codes that it exports as words.
UNOSAT_CLASS_NAME = r"maind[a-z]*|d(a|a?mg?|amage)(site?)?cl[a-z]*"
CLASS_NAMES = [UNOSAT_CLASS_NAME, r"dmaind[a-z]*", r"damage(gra(de?)?|level|type)?|subtype"]
DATE_NAMES = [r"sens?(or)?d(t|te|a|at|ate)?", r"(image|img|assessment|acquisition)?date"]
ONE_ROUND_DAYS = 31
ONE_ROUND_SHARE = 0.9


def read_damage(path: Path, release: Release) -> pl.DataFrame:
    """Columns lon, lat, date and damage: a row for each point and each assessment that classed it."""
    frames: list[pl.DataFrame] = []
    for table in _tables(path, release):
        points = _assessments(table, release)
        if not any(_rounded(points).equals(_rounded(other)) for other in frames):  # A zip may hold two formats of it.
            frames.append(points)
    if (points := pl.concat(frames)).is_empty():
        raise EarthtallyError(f"{path.name} classes no point ({release.file.key}).")
    return points


def _tables(path: Path, release: Release) -> list[Table]:
    """Every layer of assessed points, since a geodatabase has one for each town, or else the file's one table."""
    refuse_if_huge(path)
    is_vector = path.suffix.lower() in VECTOR_SUFFIXES | {".zip"} and not release.file.choice
    if layers := [layer for layer in list_layers(path) if layer.has_geometry] if is_vector else []:
        tables = [Table(path.name, located(*layer.read()), release.file) for layer in layers if layer.holds(0)]
        if not tables:
            raise EarthtallyError(
                f"{path.name} holds polygons, not points. A damage grid does not say which building fell: "
                f"use UNOSAT's point file ({release.file.key})."
            )
        return [table for table in tables if _named(table, CLASS_NAMES)] or tables[:1]
    wanted = Wanted([*place_columns(None, None), _is_among(DATE_NAMES), _is_among(CLASS_NAMES)])
    table = Table(path.name, read_table_file(path, release.file, wanted), release.file)
    if table.find("verdict") and table.find("patch_id"):
        key = release.file.key.removesuffix(".damage.file")
        raise EarthtallyError(
            f"{path.name} holds verdicts on a sample of patches, and no assessment. Set {key}.reviews."
        )
    return [table]


def _rounded(points: pl.DataFrame) -> pl.DataFrame:
    return points.with_columns(pl.col("lon", "lat").round(6)).sort(pl.all())


def _assessments(table: Table, release: Release) -> pl.DataFrame:
    places, rounds = table.locations(None, None, ""), _rounds(table, release)
    all_dates = table.dates(*(date for date, _ in rounds))
    frames, earlier = [], []
    for (date_column, class_column), dates in sorted(
        zip(rounds, all_dates, strict=True), key=lambda r: str(r[1].median())
    ):
        damage = _classes(table, date_column, class_column, release)
        if (unplaced := damage.is_not_null() & places["lon"].is_null()).any():
            raise table.fault(class_column, unplaced, "but the row has no location")
        # A class that was carried over from an earlier round, with its date, stands in this round too.
        is_carried = pl.select(pl.any_horizontal(False, *(dates == other for other in earlier))).to_series()
        is_undated = damage.is_not_null() & (dates.is_null() | is_carried.fill_null(False))
        earlier.append(dates)
        if is_undated.any():
            if not (last := _date_of_round(dates.filter(~is_undated), has_others=len(rounds) > 1)):
                raise table.fault(
                    class_column, is_undated, f'but has no date, and "{date_column}" holds no single round'
                )
            dates = pl.select(pl.when(is_undated).then(last).otherwise(dates)).to_series()
        frames.append(places.with_columns(date=dates, damage=damage).drop_nulls("damage"))
    return pl.concat(frames)


def _date_of_round(dates: pl.Series, has_others: bool) -> datetime.date | None:
    """The last date of a column, by which its undated rows were assessed, unless it mixes several rounds."""
    if (dates := dates.drop_nulls()).is_empty():
        return None
    last: datetime.date = dates.sort()[-1]
    is_one_round = (dates >= last - datetime.timedelta(ONE_ROUND_DAYS)).sum() >= ONE_ROUND_SHARE * len(dates)
    return last if has_others or is_one_round else None


def _classes(table: Table, date_column: str, column: str, release: Release) -> pl.Series:
    is_unosat = _is_among(DATE_NAMES[:1])(date_column) or _is_among(["d?maind[a-z]*"])(column)
    scale = {word_key(code): name for code, name in (release.codes or (UNOSAT if is_unosat else {})).items()}
    spelled = _spelled(table, column, blank=({"0", "none"} if is_unosat else {"0"} if scale else set()) - set(scale))
    seen = spelled.drop_nulls().unique().sort()
    if not scale and (codes := [spelling for spelling in seen if spelling.isdigit()]):
        example = release.file.example('codes = "xbd"')
        raise EarthtallyError(
            f'{table.name}: the scale of the codes {listed(codes)} in "{column}" is unknown: 1 is destroyed to UNOSAT, '
            f'and intact to xBD. Set {example}, or codes = "unosat", or a table such as {{ 1 = "destroyed" }}.'
        )
    classes = {spelling: scale.get(spelling) or class_of_words(spelling) for spelling in seen}
    damage = spelled.replace_strict(classes, default=None, return_dtype=pl.String)
    if (unknown := spelled.is_not_null() & damage.is_null()).any():
        key = f"{release.file.key.removesuffix('.file')}.codes"
        raise table.fault(column, unknown, f"which is not a damage class that earthtally knows. List it in {key}")
    return damage


def _spelled(table: Table, column: str, blank: set[str]) -> pl.Series:
    """Each cell's code or words, and NULL where it says that the point was not assessed."""
    words = table.words(column)
    keys = {spelling: re.sub(r"^(\d+)[.,]0+$", r"\1", word_key(spelling)) for spelling in words.drop_nulls().unique()}
    assessed = {spelling: key for spelling, key in keys.items() if key not in blank and not NOT_ASSESSED.fullmatch(key)}
    return words.replace_strict(assessed, default=None, return_dtype=pl.String)


def _fit(name: str, pattern: str) -> re.Match[str] | None:
    return re.fullmatch(rf"(?:{pattern})(?P<round>\d*)", re.sub(r"[^a-z0-9]", "", name.lower()))


def _is_among(patterns: list[str]) -> NameTest:
    return lambda name: any(_fit(name, pattern) for pattern in patterns)


def _named(table: Table, patterns: list[str]) -> dict[str, str]:
    """The columns whose names fit the best pattern that any does, each with the number at its end."""
    for pattern in patterns:
        if found := {name: fit["round"] for name in table.cells.columns if (fit := _fit(name, pattern))}:
            return found
    return {}


def _rounds(table: Table, release: Release) -> list[tuple[str, str]]:
    """Each class column with its date column."""

    def filled(name: str) -> pl.Series:
        return _spelled(table, name, blank={"0", "none"})

    dates, classes = _named(table, DATE_NAMES), _named(table, CLASS_NAMES)
    for name in table.cells.columns if len(classes) < len(dates) else []:
        # A spelling of the name that we have not met, known by its words.
        words = filled(name).drop_nulls().unique()
        if name not in classes and 0 < len(words) < 20 and all(map(class_of_words, words)):
            classes[name] = re.sub(r"\D", "", name)
    if len(dates) != len(classes):  # Columns laid out for rounds still to come are empty.
        dates, classes = ({n: s for n, s in named.items() if filled(n).count()} for named in (dates, classes))
    if not classes or len(dates) != len(classes):
        raise EarthtallyError(
            f"{table.name} has the date columns {list(dates)} and the class columns {list(classes)}, but each round "
            f"needs one of each, such as SensorDate and Main_Damage_Site_Class ({release.file.key})."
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
        apart = (table.text(date).is_null() != filled(name).is_null()).sum()
        return float(apart) + 0.01 * (dates[date] != classes[name])

    chosen = linear_sum_assignment([[misfit(date, name) for name in classes] for date in dates])[1]
    return [(date, list(classes)[index]) for date, index in zip(dates, chosen, strict=True)]
