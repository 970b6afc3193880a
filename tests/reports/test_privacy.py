import re

import numpy as np
import polars as pl
import pytest
import rasterio
import shapely
from affine import Affine
from support import build, column_study, edit, hamlet_study, plan_of, query, survey_rows

from earthtally import EarthtallyError, open_study
from earthtally.assets.report import windows
from earthtally.assets.report.page import contents_of, write_report
from earthtally.cli.check import print_check
from earthtally.cli.run import report_now
from earthtally.cli.status import print_status
from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster, write_shapes
from earthtally.reports.figures import poverty, poverty_maps
from earthtally.reports.views import Views
from earthtally.storage.lake import Lake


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


def all_that_is_shared(study, capsys, caplog):
    """What is printed, logged and drawn while a study runs, and after an image is broken."""
    page, file = study / "lake/report.html", study / "earthtally.toml"
    print_check(file, study / "lake")
    open_study(file).run(["poverty_map", "poverty_scores"])
    report_now(plan_of(study))
    assert query(study, "SELECT count(predicted) FROM poverty_map").item() > 30
    texts = [page.read_text(encoding="utf-8")]

    scene = sorted(study.glob("imagery/*"))[0]
    scene.write_bytes(scene.read_bytes()[:300_000])
    with pytest.raises(EarthtallyError, match="is corrupt or truncated") as failure:
        open_study(file).run("detections")
    print_status(plan_of(study))
    report_now(plan_of(study))
    texts += [str(failure.value), page.read_text(encoding="utf-8"), capsys.readouterr().out, "\n".join(caplog.messages)]
    caplog.clear()
    return [re.sub(r".* took .*\n|\S*/study\b", "", text) for text in texts]


def test_no_cluster_can_be_recovered_from_the_report_or_the_logs(tmp_path, weights, capsys, caplog):
    """If two surveys that lie 30 km apart give the same page and logs, nobody can tell from those where either lies."""
    studies = [bought_around_clusters(tmp_path / str(cells_east), weights, cells_east) for cells_east in (0, 3)]
    texts, others = (all_that_is_shared(study, capsys, caplog) for study in studies)
    assert "Sample windows" not in texts[0] and "detections: " in texts[-1]
    assert texts == others


def test_no_figure_draws_the_values_of_one_cluster(tmp_path):
    rows = survey_rows(60).with_columns(roofs="lon", cons=pl.col("lon") ** 3)
    build(column_study(tmp_path, rows, 'models = "gbdt"'))
    (axes,) = poverty.dependence(Views(Lake(tmp_path / "lake")), "s").axes
    expected = np.sort(rows["lon"].to_numpy()).reshape(12, 5).mean(1)
    assert not axes.collections and axes.lines[0].get_xdata() == pytest.approx(expected)


def test_the_test_of_recovery_fails_when_the_page_shows_the_imagery_or_its_boxes(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(windows, "_public_ground", lambda *_: shapely.box(-180, -90, 180, 90))
    monkeypatch.setattr(poverty_maps, "MIN_SHARE_MAPPED", 0)
    pages = []
    for cells_east in (0, 3):
        study = bought_around_clusters(tmp_path / str(cells_east), weights, cells_east)
        open_study(study).run(["poverty_map", "poverty_scores"])
        write_report(contents_of(plan_of(study)))
        pages.append((study / "lake/report.html").read_text(encoding="utf-8"))
    assert pages[0] != pages[1] and "Sample windows" in pages[0]
