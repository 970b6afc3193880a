"""The lake's views as frames."""

from typing import NamedTuple

import polars as pl

from ..storage.catalog import connect
from ..storage.lake import Lake
from .wording import NIGHTLIGHT_MODELS, model_in_words


class Target(NamedTuple):
    """What a survey measures."""

    name: str
    higher_is_poorer: bool


class Views:
    def __init__(self, lake: Lake) -> None:
        self._database = connect(lake)

    def query(self, query: str, *values: object) -> pl.DataFrame:
        return self._database.sql(query, params=list(values)).pl()

    def rows(self, view: str, **equal: object) -> pl.DataFrame:
        """The rows whose columns have the given values."""
        conditions = " AND ".join(f"{column} = ?" for column in equal) or "true"
        return self.query(f"FROM {view} WHERE {conditions} ORDER BY ALL", *equal.values())

    def names(self, column: str, *views: str) -> list[str]:
        """The values of a column in any of the views."""
        query = " UNION ".join(f"SELECT DISTINCT {column} FROM {view}" for view in views)
        return self.query(f"{query} ORDER BY ALL")[column].to_list()

    def target(self, survey: str) -> Target:
        """As it was scored or, before that, as its areas are ranked."""
        for name, meaning in self.rows("poverty_scores", survey=survey).select("target_name", "higher_is").rows():
            return Target(name or "value", meaning == "poorer")
        means = self.areas(survey)["predicted"]
        return Target("value", len(means) > 1 and means[0] > means[-1])

    def audited_maps(self) -> dict[str, str]:
        """Words for the models of ours that an audit can test. Anyone else's map goes by its own name."""
        query = "SELECT feature_set, model, bool_or(is_headline) FROM poverty_scores GROUP BY ALL"
        return NIGHTLIGHT_MODELS | {
            f"{features}.{model}": "our poverty map" if is_headline else f"the {model_in_words(features, model)}"
            for features, model, is_headline in self.query(query).rows()
        }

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
