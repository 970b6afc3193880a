"""A survey's own columns by cluster, for SQL. No household's answer enters the lake."""

from collections import Counter

import polars as pl

from ..core.errors import EarthtallyError
from ..core.progress import warn_once
from ..study.poverty import Survey
from .layout import Wanted
from .spellings import column_key
from .surveys import cluster_ids, needed_columns
from .tables import Table

MAX_COLUMNS = 250


def read_survey_columns(survey: Survey) -> pl.DataFrame:
    """Columns cluster_id, column_name, value and number. Pooled files need not have the same columns."""
    frames = [frame for name in survey.table.names() for frame in _cluster_columns(survey, _read_file(survey, name))]
    return pl.concat(frames).unique(["cluster_id", "column_name"], keep="first") if frames else pl.DataFrame()


def _read_file(survey: Survey, name: str) -> Table:
    file, needed = survey.table.only(name), needed_columns(survey)
    header = Table.read(file, Wanted(needed, lambda _: False)).contents.header
    if len(header) > MAX_COLUMNS:
        warn_once(f"survey_columns keeps only the first {MAX_COLUMNS} columns of {survey.key('table')}")
    uses = Counter(map(column_key, header))
    kept = {column for column in header[:MAX_COLUMNS] if uses[column_key(column)] == 1}
    return Table.read(file, Wanted(needed, kept.__contains__))


def _cluster_columns(survey: Survey, table: Table) -> list[pl.DataFrame]:
    """Those that have one value throughout each cluster. A gap counts as a value, or a lone answer would pass."""
    ids, is_pooled = cluster_ids(table, survey.id, survey.key("id")), len(survey.table.names()) > 1
    first_of_cluster = ids.to_frame("id").with_row_index().select(pl.first("index").over("id")).to_series()
    is_first = ids.is_first_distinct()
    frames = []
    for column in table.cells.columns:
        # What all households share says nothing of any cluster, unless it tells pooled files apart.
        is_idle = survey.households and not is_pooled and table.cells[column].n_unique() == 1
        if not is_idle and table.cells[column].eq_missing(table.cells[column][first_of_cluster]).all():
            rows = pl.DataFrame({"cluster_id": ids, "value": table.words(column), "number": _numbers(table, column)})
            frames.append(rows.filter(is_first).drop_nulls("value").with_columns(column_name=pl.lit(column)))
    return frames


def _numbers(table: Table, column: str) -> pl.Series:
    try:
        return table.numbers(column)
    except EarthtallyError:
        return pl.repeat(None, table.cells.height, dtype=pl.Float64, eager=True)
