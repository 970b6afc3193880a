"""What reviewers said of patches, as the review page saves it."""

import polars as pl

from ..core.errors import EarthtallyError
from ..core.paths import Paths
from ..core.progress import warn_once
from .layout import Wanted, named
from .spellings import word_key
from .tables import Table

VERDICTS = {word: "destroyed" for word in ("destroyed", "d", "yes", "y", "1", "true")}
VERDICTS |= {word: "intact" for word in ("intact", "i", "no", "n", "0", "false")}
VERDICTS |= {word: "unsure" for word in ("unsure", "u", "skip", "?")}
NUMBERS = ("buildings", "chance")


def read_verdicts(paths: Paths, site: str) -> pl.DataFrame:
    """Columns patch_id, date, verdict, buildings, round and chance. Of two verdicts on a patch and date, the later."""
    frames = [_read(paths.only(name), site) for name in paths.names()]
    # A round that was saved twice had reached more patches the second time, and so gave each a higher chance.
    rows = pl.concat(frames).with_columns(pl.max("chance").over("round", "patch_id", "date"))
    rows = rows.unique(["patch_id", "date"], keep="last", maintain_order=True)
    if rows["chance"].has_nulls():
        warn_once(f"{paths.key} has verdicts with no chance, as the review page gives. They train, but give no count.")
    return rows


def _read(paths: Paths, site: str) -> pl.DataFrame:
    needed = ["patch_id", "date", "verdict"]
    table = Table.read(paths, Wanted([*map(named, needed)], named("site", "round", *NUMBERS)))
    patch, date, verdict = (table.column(name, paths.key) for name in needed)
    words = table.text(verdict).map_elements(word_key, pl.String)
    verdicts = words.replace_strict(VERDICTS, default=None, return_dtype=pl.String)
    if (is_unknown := words.is_not_null() & verdicts.is_null()).any():
        raise table.fault(verdict, is_unknown, "but a verdict is destroyed, intact or unsure")
    (dates,) = table.dates(date)
    if (is_undated := verdicts.is_not_null() & dates.is_null()).any():
        raise table.fault(date, is_undated, "but a verdict needs the date of its image")
    rows = pl.DataFrame({"patch_id": table.ids(patch), "date": dates, "verdict": verdicts})
    for name in NUMBERS:
        column = table.find(name)
        values = table.numbers(column) if column else pl.Series([None] * rows.height, dtype=pl.Float64)
        if column and (is_wrong := (values < 0) | (~values.is_between(0, 1, "right") & (name == "chance"))).any():
            raise table.fault(column, is_wrong, f"which cannot be its {name}")
        rows = rows.with_columns(values.alias(name))
    round_column, site_column = table.find("round"), table.find("site")
    rows = rows.with_columns(round=table.text(round_column).fill_null("") if round_column else pl.lit(""))
    if site_column:
        sites = table.cells[site_column].fill_null(site)
        rows = rows.filter(sites.is_in([name for name in sites.unique() if _plain(name) == _plain(site)]))
    if (rows := rows.drop_nulls("verdict")).is_empty():
        raise EarthtallyError(f'{table.name} has no verdict on the site "{site}" ({paths.key}).')
    return rows


def _plain(site: str) -> str:
    """However it was retyped, and without the quote that the page sets before what looks like a formula."""
    return word_key(site.lstrip("'"))
