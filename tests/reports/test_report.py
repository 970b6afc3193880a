import re

import numpy as np
import polars as pl
import pytest
import rasterio
import shapely
from affine import Affine
from support import build, cli, column_study, edit, hamlet_study, plan_of, query, survey_rows

from earthtally import open_study
from earthtally.assets.report import pixels
from earthtally.assets.report.page import contents_of, write_report
from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster, write_shapes
from earthtally.reports import poverty, poverty_maps
from earthtally.reports.views import Views
from earthtally.storage.lake import Lake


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
    assert page.locator(".warning").count() == 0 and page.locator(".figures figure:not(.crop)").count() == 18
    assert page.locator(".crop").count() == 8
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.locator(".slider input").fill("0")
    assert page.locator(".slider output").inner_text() == "2020-02-01"
    assert page.locator(".slider img:visible").get_attribute("data-date") == "2020-02-01"
    assert faults == []


def test_the_page_names_the_worst_hit_district_and_prints_what_is_folded(demo, browser):
    page, _ = open_page(browser, demo / "lake/report.html")
    worst = query(demo, "SELECT area_name FROM destruction_areas ORDER BY date DESC, buildings_destroyed DESC")[0, 0]
    assert f"Most buildings are destroyed in {worst} (" in page.locator(".finding").last.inner_text()
    assert page.locator("details", has_text="worst hit first").locator("td").first.inner_text() == worst
    assert page.locator("details:not([open])").count() > 0
    page.pdf()
    assert page.locator("details:not([open])").count() == 0


def bought_around_clusters(folder, weights, cells_east):
    """The same hamlets in one district, moved east by whole cells, so that every pixel and count stays the same."""
    study, east = hamlet_study(folder / "study", weights), cells_east * 360 / 4096
    pl.read_csv(study / "survey.csv").with_columns(pl.col("lon") + east).write_csv(study / "survey.csv")
    for file in sorted(study.glob("imagery/*")):
        with rasterio.open(file) as scene:
            own, pixels = Grid(str(scene.crs), scene.transform, 288, 288), scene.read().transpose(1, 2, 0)
        west, south, *_ = bounds = own.footprint().bounds
        grid = Grid("EPSG:4326", Affine.translation(east, 0) @ Grid.over(bounds, 0.5).transform, 288, 288)
        write_raster(file.rename(file.with_stem(f"{south:.4f}N_{west + east:.4f}E")), grid, pixels)
    district = Grid("EPSG:4326", Affine(0.1, 0, 32.5, 0, -0.0005, 1.0136), 1, 1)
    write_shapes(study / "district.geojson", district, [((0, 0, 12, 4), {})])
    edit(study / "earthtally.toml", '["ridge"]', '["ridge"]\nmap = { area = "district.geojson" }')
    return study


def test_no_cluster_can_be_recovered_from_the_report_or_the_logs(tmp_path, weights):
    """If two surveys that lie 30 km apart give the same page and logs, nobody can tell from those where either lies."""
    shared = []
    for cells_east in (0, 3):
        study = bought_around_clusters(tmp_path / str(cells_east), weights, cells_east)
        page, said = (
            study / "lake/report.html",
            [cli("run", "--only", "poverty_map", "poverty_scores", cwd=study).stderr],
        )
        cli("report", cwd=study)
        assert query(study, "SELECT count(predicted) FROM poverty_map").item() > 30
        said.append(page.read_text(encoding="utf-8"))
        scene = sorted(study.glob("imagery/*"))[0]
        scene.write_bytes(scene.read_bytes()[:300_000])
        said += [cli("run", "--only", "detections", cwd=study, ok=False).stderr, cli("status", cwd=study).stdout]
        cli("report", cwd=study)
        said.append(page.read_text(encoding="utf-8"))
        shared.append([re.sub(r".* took .*\n|\S*/study\b", "", text) for text in said])
        assert "is corrupt or truncated" in said[2] and "Sample windows" not in said[1]
    assert shared[0] == shared[1]


def test_no_figure_draws_the_values_of_one_cluster(tmp_path):
    rows = survey_rows(60).with_columns(roofs="lon", cons=pl.col("lon") ** 3)
    build(column_study(tmp_path, rows, 'models = "gbdt"'))
    (axes,) = poverty.dependence(Views(Lake(tmp_path / "lake")), "s").axes
    expected = np.sort(rows["lon"].to_numpy()).reshape(12, 5).mean(1)
    assert not axes.collections and axes.lines[0].get_xdata() == pytest.approx(expected)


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


def test_the_test_of_recovery_fails_when_the_page_shows_the_imagery_or_its_boxes(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(pixels, "_public_ground", lambda *_: shapely.box(-180, -90, 180, 90))
    monkeypatch.setattr(poverty_maps, "MIN_SHARE_MAPPED", 0)
    pages = []
    for cells_east in (0, 3):
        study = bought_around_clusters(tmp_path / str(cells_east), weights, cells_east)
        open_study(study).run(["poverty_map", "poverty_scores"])
        write_report(contents_of(plan_of(study)))
        pages.append((study / "lake/report.html").read_text(encoding="utf-8"))
    assert pages[0] != pages[1] and "Sample windows" in pages[0]
