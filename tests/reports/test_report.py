import re

import polars as pl
from support import build, cli, column_study, edit, query, survey_rows


def open_page(browser, file):
    page, faults = browser.new_page(), []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.goto(file.as_uri())
    return page, faults


def test_the_page_works_offline_in_a_browser(demo, browser):
    page, faults = open_page(browser, demo / "lake/report.html")
    assert page.locator("h2").all_inner_texts() == [
        "Findings and their limits",
        "Detection",
        "Poverty",
        "Fairness",
        "Destruction",
    ]
    assert page.locator(".warning").count() == 0 and page.locator(".figures figure:not(.crop)").count() == 16
    assert page.locator(".crop").count() == 8
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.locator(".slider input").fill("0")
    assert page.locator(".slider output").inner_text() == "2020-02-01"
    assert page.locator(".slider img:visible").get_attribute("data-date") == "2020-02-01"
    assert faults == []


def test_no_clusters_location_is_on_the_page(demo):
    text = re.sub(r'src="data:[^"]*"', "", (demo / "lake/report.html").read_text(encoding="utf-8"))
    places = query(demo, "SELECT lon, lat FROM clusters").to_numpy().ravel()
    assert not any(f"{value:.6f}"[:-2] in text for value in places)


def test_hostile_names_stay_text(demo_copy, browser):
    name = "<script>alert(1)</script> $x^$ '"
    edit(demo_copy / "earthtally.toml", "[sites.city]", f'[sites."{name}"]')
    file = demo_copy / "earthtally.toml"
    model = (demo_copy / "lake" / query(demo_copy, "SELECT weights FROM destruction_models").item()).read_bytes()
    (demo_copy / "kept.pt").write_bytes(model)
    site = "[sites" + file.read_text().partition("[sites")[2] + 'weights = "kept.pt"\n'
    column_study(demo_copy, survey_rows().rename({"roofs": name}), "\n" + site)
    edit(file, '{ own = ["roofs"] }', f'{{ "{name}" = ["<*"] }}')
    build(demo_copy, skip=())
    page, faults = open_page(browser, demo_copy / "lake/report.html")
    assert page.locator("h3").last.inner_text() == name and page.locator("td").first.inner_text() == name
    assert page.locator("script").count() == 1 and faults == []
    assert query(demo_copy, "FROM features_wide")[name].dtype == pl.Float64


def test_a_report_of_stale_or_no_results_says_so(tmp_path):
    cli("report", cwd=column_study(tmp_path, extra='models = "linear"'))
    assert "holds no results yet" in (tmp_path / "lake/report.html").read_text(encoding="utf-8")
    build(tmp_path)
    survey_rows(seed=1).write_csv(tmp_path / "survey.csv")
    cli("report", cwd=tmp_path)
    page = (tmp_path / "lake/report.html").read_text(encoding="utf-8")
    assert "out of date" in page and "table changed" in page and "(linear, on the features own) explains" in page
