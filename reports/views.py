"""The lake's views as frames."""

import polars as pl

from ..storage.catalog import connect
from ..storage.lake import Lake


class Views:
    def __init__(self, lake: Lake) -> None:
        self._database = connect(lake)

    def query(self, query: str, *values: object) -> pl.DataFrame:
        return self._database.sql(query, params=list(values)).pl()

    def rows(self, view: str, **equal: object) -> pl.DataFrame:
        """The rows whose columns have the given values."""
        conditions = " AND ".join(f"{column} = ?" for column in equal) or "true"
        return self.query(f"FROM {view} WHERE {conditions} ORDER BY ALL", *equal.values())

    def names(self, view: str, column: str) -> list[str]:
        return self.query(f"SELECT DISTINCT {column} FROM {view} ORDER BY ALL")[column].to_list()

    def headline(self, survey: str) -> dict[str, str]:
        """The survey's headline set and model, as keywords for `rows`. Before it is scored, the first."""
        query = """
            SELECT DISTINCT survey, feature_set, model, coalesce(is_headline, false) AS is_headline
            FROM loocv_predictions LEFT JOIN poverty_scores USING (survey, feature_set, model)
            WHERE survey = ?
            ORDER BY is_headline DESC, feature_set, model <> 'spatial', model <> 'gbdt', model
        """
        found = self.query(query, survey).drop("is_headline")
        return found.row(0, named=True) if found.height else {"survey": survey, "feature_set": "", "model": ""}

    def areas(self, survey: str) -> pl.DataFrame:
        """The areas that have an estimate from the set to quote, poorest first."""
        query = "FROM poverty_areas WHERE survey = ? AND is_headline AND rank IS NOT NULL ORDER BY rank, area_name"
        return self.query(query, survey)

    def districts(self, site: str) -> pl.DataFrame:
        """On the last date that has a count, worst hit first."""
        query = """
            FROM destruction_areas WHERE site = ? AND buildings_destroyed IS NOT NULL
            QUALIFY date = max(date) OVER () ORDER BY buildings_destroyed DESC, area_id
        """
        return self.query(query, site)

    def headline_set(self, view: str, survey: str) -> pl.DataFrame:
        return self.rows(view, survey=survey, feature_set=self.headline(survey)["feature_set"])
