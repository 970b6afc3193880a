"""A report never hides that it is out of date."""

import shutil

import pytest
from support import column_study, edit, plan_of, survey_rows

from earthtally import EarthtallyError, open_study
from earthtally.assets.poverty.predictions import poverty_scores
from earthtally.cli.run import report_now

AUDIT = '[audits.a]\nsurvey = "s"\ngroups = ["roofs"]\nmatch_on = ["cons"]\n'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = column_study(tmp_path_factory.mktemp("built") / "study", extra='models = "linear"\npoverty_line = 2\n')
    open_study(folder).run()
    return folder


@pytest.fixture
def study(built, tmp_path):
    return shutil.copytree(built, tmp_path / "study")


def page_of(study):
    return (study / "lake/report.html").read_text(encoding="utf-8")


def banner_of(study):
    return page_of(study).partition('<aside id="notice"')[2].partition("</aside>")[0]


def test_a_survey_with_no_map_is_still_held_to_its_poverty_line(built):
    under = (survey_rows()["cons"] < 2).sum()
    assert f"In {under} of the 40 places surveyed, the average is under the poverty line of 2<" in page_of(built)
    assert not banner_of(built)


@pytest.mark.parametrize(
    ("name", "broken", "words"),
    [
        ("survey.csv", "id,lat\n1,2", "Poverty: results are stale (table changed)"),
        ("survey.csv", None, "Poverty: a step failed"),
        ("earthtally.toml", "[surveys", "study file cannot be read"),
    ],
)
def test_a_run_that_cannot_start_marks_the_page_until_it_is_mended(study, name, broken, words):
    opened, page, sound = open_study(study), page_of(study), (study / name).read_bytes()
    (study / name).unlink()
    if broken:
        (study / name).write_text(broken)
    with pytest.raises(EarthtallyError):
        opened.run()
    assert "out of date" in banner_of(study) and words in banner_of(study)
    (study / name).write_bytes(sound)
    opened.run()
    assert page_of(study) == page


def test_a_step_that_fails_leaves_a_page_with_the_rest_and_a_banner(tmp_path, monkeypatch):
    def fail(self, **arguments):
        if self is poverty_scores:
            raise EarthtallyError("no room")
        return self.function(**arguments)

    study = column_study(tmp_path, survey_rows(80), 'models = "linear"\n' + AUDIT)
    with monkeypatch.context() as patched, pytest.raises(EarthtallyError, match="no room"):
        patched.setattr(type(poverty_scores), "__call__", fail)
        open_study(study).run()
    assert "Poverty: a step failed" in banner_of(study) and "Fairness: a" in page_of(study)
    open_study(study).run()
    assert not banner_of(study) and "Poverty: s" in page_of(study)


def test_a_page_that_the_lake_has_overtaken_says_so(study):
    survey_rows(seed=1).write_csv(study / "survey.csv")
    plan = plan_of(study)
    open_study(study).run([step.tables[0].name for step in plan.steps[:-1]])
    assert "The lake has changed" in banner_of(study)
    report_now(plan.again())
    assert not banner_of(study) and set(open_study(study).status()["state"]) == {"fresh"}


def test_a_page_made_of_stale_results_never_passes_for_the_one_that_it_replaced(study):
    page = page_of(study)
    edit(study / "earthtally.toml", "poverty_line = 2", "poverty_line = 3")
    report_now(plan_of(study))
    assert "poverty_line changed" in banner_of(study)
    edit(study / "earthtally.toml", "poverty_line = 3", "poverty_line = 2")
    open_study(study).status()
    assert banner_of(study)
    open_study(study).run()
    assert page_of(study) == page


def test_an_empty_lake_has_a_page_that_says_so(tmp_path):
    report_now(plan_of(column_study(tmp_path)))
    assert "holds no results yet" in page_of(tmp_path) and "not made yet" in banner_of(tmp_path)


def test_lost_maps_are_made_again_and_the_users_own_are_kept(demo_copy):
    maps = demo_copy / "lake/maps"
    (maps / "poverty-villages.png").rename(maps / "poverty-2020.png")
    (maps / "destruction-city.png").write_text("mine")
    open_study(demo_copy).run()
    names = {"poverty-2020", "poverty-villages", "destruction-city", "destruction-city-yours-1"}
    assert {file.stem for file in maps.iterdir()} == names
