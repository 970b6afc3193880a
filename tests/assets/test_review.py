"""A site with two images and no assessment, judged on the review page in a real browser."""

import numpy as np
import polars as pl
import pytest
from support import build, edit, paths_to, query, write_study

from earthtally.core.errors import EarthtallyError
from earthtally.demo.city import write_city
from earthtally.models.destruction import training
from earthtally.sources.verdicts import read_verdicts

SITE = "=<b>town</b>"
STUDY = f'[destruction]\npatch_px = 24\narchitecture = "cnn"\n[sites."{SITE}"]\nimages = "images/*.tif"\n'


@pytest.fixture
def town(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CNN_SEARCH", training.CNN_SEARCH[:1])
    monkeypatch.setattr(training, "STEPS", (100, 100))
    write_city(tmp_path, np.random.default_rng(4))
    for month in range(2, 10):
        (tmp_path / f"images/2020-{month:02d}-01.tif").unlink()
    build(write_study(tmp_path, STUDY), skip=())
    return tmp_path


def ruined_patches(town):
    patches, planted = query(town, "FROM patches"), pl.read_csv(town / "planted.csv")
    apart = patches.select("lon", "lat").to_numpy() - planted.select("longitude", "latitude").to_numpy()[:, None]
    return set(patches["patch_id"].gather(np.linalg.norm(apart, axis=2).argmin(1)))


def review(browser, town, ruined, count):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((town / "lake" / query(town, "SELECT file FROM review_pages").item()).as_uri())
    assert page.inner_text("h1") == f"Review: {SITE}" and page.evaluate("after.naturalWidth") == 96
    page.keyboard.press("9")  # A slip, which is put right.
    page.keyboard.press("ArrowLeft")
    for number in range(count):
        if number == 10:
            page.reload()
            assert page.inner_text("#status").startswith("Patch 11 of")
        page.keyboard.press("1" if page.get_attribute("#pair", "data-patch-id") in ruined else "0")
    page.keyboard.press("u")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(town / "verdicts.csv")
    assert all(url.startswith(("file:", "data:", "blob:")) for url in requests)
    page.close()


def test_two_rounds_of_verdicts_give_a_count(browser, town):
    ruined = ruined_patches(town)
    row = query(town, "FROM destruction_timeline").row(0, named=True)
    assert row["estimated_destroyed"] is row["buildings_destroyed"] is row["n_flagged"] is None
    assert query(town, "FROM review_queue LIMIT 50")["patch_id"].is_in(ruined).mean() > 0.8

    review(browser, town, ruined, 100)
    build(write_study(town, STUDY + 'reviews = "verdicts.csv"'))
    review(browser, town, ruined, 100)
    build(town, skip=())
    verdicts, row = query(town, "FROM verdicts"), query(town, "FROM destruction_timeline").row(0, named=True)
    assert verdicts.height >= 201 and verdicts["round"].n_unique() == 2 and not row["is_validated"]
    assert row["n_known"] == verdicts.filter(verdict="destroyed").height and row["n_flagged"] > 0.8 * len(ruined)
    for estimate, low, high in [
        ("estimated_destroyed", "low", "high"),
        ("buildings_destroyed", "buildings_low", "buildings_high"),
    ]:
        assert row[estimate] == pytest.approx(len(ruined), rel=0.15) and row[low] <= len(ruined) <= row[high]
    assert (town / "verdicts.csv").read_text().count("\"'=<b>") >= 201

    edit(town / "earthtally.toml", "reviews =", "damage =")
    with pytest.raises(EarthtallyError, match=r"holds verdicts.*\.reviews"):
        build(town)


def test_verdicts_that_were_not_drawn_by_the_page_give_no_count(town):
    rows = query(town, "SELECT patch_id, date FROM review_queue LIMIT 5").with_columns(verdict=pl.lit("Yes"))
    rows.write_csv(town / "verdicts.csv", separator=";")
    build(write_study(town, STUDY + 'reviews = "verdicts.csv"'))
    assert query(town, "SELECT estimated_destroyed FROM destruction_timeline").item() is None
    rows.with_columns(patch_id=pl.lit("1_1")).write_csv(town / "verdicts.csv")
    with pytest.raises(EarthtallyError, match="patch 1_1, which is not in the site"):
        build(town)


@pytest.mark.parametrize(
    ("row", "words"), [("1_1,2020-01-01,maybe,1", "a verdict is"), ("1_1,2020-01-01,intact,7", "its chance")]
)
def test_a_faulty_verdict_is_named(tmp_path, row, words):
    (tmp_path / "v.csv").write_text(f"patch_id,date,verdict,chance\n{row}\n")
    with pytest.raises(EarthtallyError, match=words):
        read_verdicts(paths_to(tmp_path / "v.csv"), "x")


def test_a_retyped_or_blank_site_keeps_its_verdict_and_another_site_does_not(tmp_path):
    sites = ["town", "Town", "town.", "'town", "", "village"]
    rows = [f"{site},{number}_0,2024-06-10,destroyed" for number, site in enumerate(sites)]
    (tmp_path / "v.csv").write_text("\n".join(["site,patch_id,date,verdict", *rows]))
    assert read_verdicts(paths_to(tmp_path / "v.csv"), "town")["patch_id"].to_list() == [f"{n}_0" for n in range(5)]
