"""`init` and `check`, and the worked example of each page of the manual."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
from country import Country
from support import REPOSITORY, cli, edit, query

from earthtally import EarthtallyError, open_study
from earthtally.cli.check import print_check
from earthtally.cli.init import JOBS, write_study
from earthtally.demo.city import write_city
from earthtally.demo.drawing import draw_scene, scatter, utm_grid, write_labels, write_raster
from earthtally.demo.villages import write_vendor_map
from earthtally.study.file import load_study

PAGES = {"poverty": "poverty.md", "destruction": "destruction.md", "audit": "fairness.md", "objects": "detection.md"}


def poverty_files(folder):
    country = Country.make(0, villages=600)
    households = country.households(0, clusters=60)
    (country.write(folder, households) / "earthtally.toml").unlink()
    households.drop("lon", "lat").rename({"cons": "Consumption"}).write_csv(folder / "households.csv")
    households.select("cluster", latitude="lat", longitude="lon").unique().write_csv(folder / "gps.csv")
    (folder / "people.tif").rename(folder / "population.tif")
    (folder / "lights.tif").rename(folder / "nightlights.tif")


def destruction_files(folder):
    write_city(folder, np.random.default_rng(0))
    (folder / "quarters.geojson").rename(folder / "districts.geojson")
    for image in sorted(folder.glob("images/*.tif"))[1:]:
        if "2020-08" not in image.name:
            image.unlink()


def audit_files(folder):
    write_vendor_map(folder / "places.csv", np.random.default_rng(0))
    edit(folder / "places.csv", "biased_map", "predicted")


def objects_files(folder):
    random = np.random.default_rng(0)
    for place, name in enumerate(["train/a", "train/b", "test/c", "imagery/2024/d"]):
        grid = utm_grid(460_000 + 500 * place, 112_000, 128, 128)
        things = scatter(["house"] * 8, 0, 0, 128, random)
        write_raster(folder / f"{name}.tif", grid, draw_scene(grid, things, random))
        write_labels(folder / f"{name}.geojson", grid, things)


FILES = {"poverty": poverty_files, "destruction": destruction_files, "audit": audit_files, "objects": objects_files}


def study_for(job, folder):
    FILES[job](folder)
    write_study([job, str(folder)])
    return folder / "earthtally.toml"


def checked(file, capsys):
    capsys.readouterr()
    print_check(file, file.with_name("lake"))
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("job", "understood", "answer"),
    [
        ("poverty", '600 households in 60 clusters, by "cluster". "Consumption" runs', r"About [\d,]+ people are poor"),
        ("destruction", "The baseline is 2020-01-01, with 1 later date: 2020-08-01.", r"\d+ buildings are destroyed"),
        ("audit", "places where minority is 1 are set against", "predicted is unfair: places where minority is 1"),
        ("objects", "2 scenes of 0.0082 km², with the labels 16 house.", "of the class “house”"),
    ],
    ids=JOBS,
)
def test_each_jobs_study_is_its_pages_example_and_runs_to_an_answer(tmp_path, capsys, job, understood, answer):
    file = study_for(job, tmp_path)
    example = re.search(
        r"```toml\n(.*?)```", (REPOSITORY / "docs" / PAGES[job]).read_text(encoding="utf-8"), re.DOTALL
    )[1]
    assert tomllib.loads(example) == tomllib.loads(file.read_text()) and len(file.read_text().splitlines()) < 20
    if job == "objects":
        edit(file, "pixel_m = 0.3", "pixel_m = 0.3\nepochs = 1")  # Only so that the test is quick.

    said = checked(file, capsys)
    assert understood in said and "The run should take about" in said and not (tmp_path / "lake").exists()
    open_study(file).run()
    assert re.search(answer, (tmp_path / "lake/report.html").read_text(encoding="utf-8"))
    assert "a run has nothing to do" in checked(file, capsys)


def test_init_takes_a_job_a_folder_or_both_and_never_overwrites(tmp_path):
    cli("init", "new", cwd=tmp_path)
    assert "nothing to make" in cli("run", cwd=tmp_path / "new").stderr
    assert "exists already" in cli("init", "audit", "new", cwd=tmp_path, ok=False).stderr
    file = tmp_path / "new/earthtally.toml"
    file.write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", file.read_text()))
    study = load_study(file)
    assert all([study.surveys, study.detectors, study.imagery, study.audits, study.sites])

    cli("init", "./poverty", cwd=tmp_path)
    cli("init", "Poverty", cwd=tmp_path)
    assert (
        not load_study(tmp_path / "poverty/earthtally.toml").surveys
        and load_study(tmp_path / "earthtally.toml").surveys
    )
    with pytest.raises(EarthtallyError, match='Did you mean "poverty"'):
        write_study(["povrety", "here"])


def test_check_names_every_fault_at_once_and_still_reads_the_rest(tmp_path):
    file = study_for("poverty", tmp_path)
    edit(file, '"consumption"', '"consumptio"')
    (tmp_path / "population.tif").unlink()
    done = cli("check", cwd=tmp_path, ok=False)
    assert 'Did you mean "Consumption"?' in done.stderr and 'No file matches "population.tif"' in done.stderr
    assert done.stderr.count("Error") == 2 and "36 districts" in done.stdout and "should take" not in done.stdout


def test_check_foretells_the_clusters_that_a_run_leaves_out(tmp_path, capsys):
    file = study_for("poverty", tmp_path)
    places = pl.read_csv(tmp_path / "gps.csv").filter(pl.col("cluster") != 7)
    places.with_columns(pl.col("longitude") + 5 * pl.col("cluster").is_in([3, 40])).write_csv(tmp_path / "gps.csv")
    edit(file, "2.15", "2150")
    said = checked(file, capsys)
    open_study(file).run("clusters")
    left_out = query(
        tmp_path, "SELECT excluded, string_agg(cluster_id, ', ' ORDER BY cluster_id), count(*) FROM clusters GROUP BY 1"
    )
    assert left_out.height == 3 and "57 of 60 can be used" in said
    assert all(f"{count} left out ({reason}): {ids}." in said for reason, ids, count in left_out.drop_nulls().rows())
    assert "100% of people are poor. " in said and "Look again: Is the line in the target's units" in said


def test_check_sees_swapped_coordinates_and_pixels_that_are_too_fine(tmp_path, capsys):
    file = study_for("destruction", tmp_path)
    edit(file, "pixel_m = 0.5 ", "pixel_m = 0.1 ")
    edit(tmp_path / "damage.csv", "longitude,latitude", "latitude,longitude")
    with pytest.raises(EarthtallyError, match="Are lat and lon swapped"):
        print_check(file, tmp_path / "lake")
    assert "pixel_m is 0.1, far finer than these pixels of 0.5 m" in capsys.readouterr().out
