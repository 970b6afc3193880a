import re

import numpy as np
import polars as pl
import pytest
from support import build, column_study, edit, query, survey_rows

from earthtally.core.errors import EarthtallyError


def test_households_become_a_weighted_mean_per_person_and_are_not_stored(tmp_path):
    clusters = survey_rows()
    first = clusters.select("id", "roofs", cons=pl.col("cons") * 2, size=2, weight=1.0, name=pl.lit("secret"))
    households = pl.concat([first, first.with_columns(cons=24.0, size=4, weight=3.0)])
    column_study(
        tmp_path,
        households,
        'households = { weight = "weight", size = "size", total = true }\nlocations = { file = "gps.csv", id = "ea" }\n'
        'models = "linear"',
    )
    clusters[1:].select(ea=pl.col("id").cast(int), LATNUM="lat", LONGNUM="lon").write_csv(tmp_path / "gps.csv")
    build(tmp_path)
    found = query(tmp_path, "FROM clusters ORDER BY cluster_id")
    np.testing.assert_allclose(found["target"], (clusters["cons"] * 2 + 6 * 12) / 14)
    assert found["lat"][1:].to_list() == clusters["lat"][1:].to_list()
    assert found["excluded"].to_list() == ["no location"] + [None] * 39
    assert found["n_households"].unique().to_list() == [2]
    assert not any("secret" in str(pl.read_parquet(path).rows()) for path in tmp_path.glob("lake/tables/*/*.parquet"))


def test_unusable_clusters_stay_with_their_reason(tmp_path):
    rows = survey_rows()
    rows[0, "cons"], rows[1, "roofs"], rows[2, "lat"], rows[2, "lon"], rows[3, "lat"] = None, None, 0, 0, 0
    build(column_study(tmp_path, rows, 'models = "ridge"'))
    reasons = query(tmp_path, "SELECT excluded FROM clusters ORDER BY cluster_id LIMIT 4").to_series().to_list()
    assert reasons == ["no target", "no value in own", "no location", None]
    assert query(tmp_path, "SELECT n FROM poverty_scores").item() == 37


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (survey_rows(19), "19 usable clusters, and needs 20"),
        (survey_rows().with_columns(cons=2.0), "is constant"),
        (pl.concat([survey_rows(), survey_rows()[:1]]), 'data row 41: column "id" holds "000", a duplicate id'),
    ],
)
def test_a_survey_that_cannot_be_modelled(tmp_path, rows, message):
    with pytest.raises(EarthtallyError, match=message):
        build(column_study(tmp_path, rows))


def test_the_target_cannot_be_its_own_feature(tmp_path):
    edit(column_study(tmp_path) / "earthtally.toml", '"roofs"', '"*o?s"')
    with pytest.raises(EarthtallyError, match='matches "cons"'):
        build(tmp_path)


def test_codes_for_no_value_are_left_out_of_targets_features_and_household_sizes(tmp_path):
    rows = survey_rows().with_columns(size=pl.int_range(pl.len()) % 9 + 1)
    rows[0, "cons"], rows[1, "cons"], rows[2, "roofs"], rows[3, "size"] = -99, 9999, -999, 999
    build(column_study(tmp_path, rows, 'models = "ridge"\nhouseholds = { size = "size" }'))
    reasons = query(tmp_path, "SELECT excluded FROM clusters ORDER BY cluster_id LIMIT 5").to_series().to_list()
    assert reasons == ["no target", "no target", "no value in own", "no target", None]


def test_a_doubtful_code_is_refused_until_the_study_says_what_it_is(tmp_path):
    rows = survey_rows().with_columns(pl.col("cons") * 10)
    rows[0, "cons"] = 99
    with pytest.raises(
        EarthtallyError, match=re.escape('table = { file = "survey.csv", missing = { "cons" = [99] } }')
    ):
        build(column_study(tmp_path, rows, 'models = "ridge"'))
    for codes, usable in (("[99]", 39), ("[]", 40)):
        edit(
            column_study(tmp_path, rows, 'models = "ridge"') / "earthtally.toml",
            '"survey.csv"',
            f'{{ file = "survey.csv", missing = {{ cons = {codes} }} }}',
        )
        build(tmp_path)
        assert query(tmp_path, "SELECT n FROM poverty_scores").item() == usable
