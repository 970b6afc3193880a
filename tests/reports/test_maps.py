import datetime
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pages import opened

from earthtally.core import ground
from earthtally.models.destruction.patches import Lattice
from earthtally.reports.answers.poverty import poverty_answer
from earthtally.reports.background import Background, Pictures, Piece, SitePictures, SiteSettings
from earthtally.reports.maps.damage import Damage
from earthtally.reports.maps.districts import LINE_PX, Districts, equal_area_crs, label_scales, middle_of
from earthtally.reports.maps.ranking import Shading
from earthtally.reports.page import report_of
from earthtally.reports.views import Views
from earthtally.reports.wording import Units, rounded, rounded_span
from earthtally.sources.credits import credits_for
from earthtally.storage.lake import Lake
from earthtally.storage.tables import destruction, poverty

DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(30 * month) for month in range(25)]
SETTINGS = SiteSettings(DAYS[0], ["destroyed"], None, 32)
LATTICE = Lattice("EPSG:32636", 32)


def lake_with(folder, tables):
    lake = Lake(folder / "lake").create()
    for table, rows in tables.items():
        lake.write(
            {table: pl.concat([table.empty(), rows], how="diagonal_relaxed").cast(table.empty().schema)}, "x", {}
        )
    return Views(lake)


def written(folder, views, sites=None, pictures=None):
    report = report_of(views, Background("Test", [], [], {}, sites or {}), pictures or Pictures(), False)
    (folder / "report.html").write_text(report.html, encoding="utf-8")
    return folder / "report.html"


def patches_of(columns, rows):
    spots = pl.DataFrame({"grid_column": 15_000 + np.asarray(columns), "grid_row": -110_000 + np.asarray(rows)})
    return LATTICE.describe(spots).with_columns(site=pl.lit("x"))


def test_800_districts_with_ragged_borders_are_a_small_page(tmp_path, browser):
    random, land = np.random.default_rng(0), shapely.box(30, 0, 42, 10)
    seeds = shapely.multipoints(random.uniform((30, 0), (42, 10), (800, 2)))
    cells = shapely.segmentize(shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), land), 0.001)
    outlines = shapely.transform(
        cells, lambda xy: xy + 0.01 * np.sin(90 * xy[:, ::-1]) + 0.001 * np.sin(800 * xy[:, ::-1])
    )
    assert shapely.get_num_coordinates(outlines).sum() > 1e6
    rate, people = np.sort(random.uniform(0.1, 0.9, 800))[::-1], random.uniform(1e4, 1e6, 800)
    rows = {"area_name": [f"Dístrict {number}" for number in range(800)], "geometry": shapely.to_wkb(outlines).tolist()}
    for end, shift in (("", 0), ("_low", -0.05), ("_high", 0.05)):
        rows |= {f"poverty_rate{end}": rate + shift, f"direct_rate{end}": rate + 2 * shift, f"rank{end}": range(1, 801)}
        rows[f"n_poor{end}"] = (rate + shift) * people
    rows = pl.DataFrame(rows).with_columns(
        survey=pl.lit("x"), is_headline=True, n_clusters=1, predicted=1, population=people
    )
    file = written(tmp_path, lake_with(tmp_path, {poverty.POVERTY_AREAS: rows}))
    assert file.stat().st_size < 4e6

    with opened(browser, file) as page:
        assert page.locator("path.leaflet-interactive").count() == 800 and 2 < page.locator(".name").count() < 200
        page.get_by_label("Find a district").fill("district 799")
        page.locator(".ranking button:visible").click()
        assert "Dístrict 799" in page.locator(".name").all_inner_texts()
        assert page.locator(".card dd").nth(1).inner_text() == "Too few places"


def test_100_000_patches_of_noise_are_under_ten_megabytes(tmp_path, browser):
    random, (columns, rows) = np.random.default_rng(0), np.divmod(np.arange(100_000), 250)
    patches = patches_of(columns, rows)
    panel = patches.select("site", "patch_id", fell=random.integers(1, 7, patches.height))
    panel = panel.join(pl.DataFrame({"date": DAYS[1:7], "month": range(1, 7)}), how="cross")
    score = pl.when(pl.lit(random.random(panel.height) > 0.3)).then(0.5)
    panel = panel.select("site", "patch_id", "date", score=score, is_destroyed=pl.col("month") >= pl.col("fell"))
    views = lake_with(tmp_path, {destruction.PATCHES: patches, destruction.DESTRUCTION_PANEL: panel})

    def noise():
        rgba = random.integers(0, 256, (1750, 2800, 4), np.uint8) | np.uint8([0, 0, 0, 255])
        return [Piece(*Damage.of(views, "x", SETTINGS).bounds, rgba)]

    pictures = Pictures(sites={"x": SitePictures(noise(), {DAYS[3]: noise(), DAYS[6]: noise()})})
    file = written(tmp_path, views, {"x": SETTINGS}, pictures)
    assert file.stat().st_size < 10e6
    with opened(browser, file) as page:
        page.get_by_label("Date").fill("3")
        assert page.locator(".tag.after").inner_text() == "Image of 31 March 2024"


def test_a_total_says_that_it_leaves_out_the_districts_with_no_estimate(tmp_path):
    figures = {
        f"{name}{end}": value
        for name, value in (("poverty_rate", 0.5), ("n_poor", 50))
        for end in ("", "_low", "_high")
    }
    common = figures | {"survey": "x", "is_headline": True, "population": 100}
    areas = pl.DataFrame(
        [common | {"area_name": "a", "rank": 1}, {"survey": "x", "is_headline": True, "area_name": "b"}]
    )
    views = lake_with(tmp_path, {poverty.POVERTY_AREAS: areas, poverty.POVERTY_TOTALS: pl.DataFrame([common])})
    answer = poverty_answer(views, "x", None)
    assert answer.headline == "About 50 people are poor" and "leaves out 1 district" in answer.details[0]


def test_an_assessment_outranks_the_model_both_ways(tmp_path):
    patches = patches_of([0, 1, 2, 3], [0] * 4)
    histories = [
        ([0, 0], [True, True]),
        ([None, 1], [False, False]),
        ([None, 1], [True, True]),
        ([0, None], [True, True]),
    ]
    panel = [
        {"site": "x", "patch_id": patch, "date": date, "label": label, "is_destroyed": flag}
        for patch, (labels, flags) in zip(patches["patch_id"], histories, strict=True)
        for date, label, flag in zip(DAYS[1:], labels, flags, strict=False)
    ]
    views = lake_with(tmp_path, {destruction.PATCHES: patches, destruction.DESTRUCTION_PANEL: pl.DataFrame(panel)})
    marks = Damage.of(views, "x", SETTINGS).marks.drop("row").rows()
    assert marks == [(15_001, None, DAYS[2]), (15_002, DAYS[1], DAYS[2]), (15_003, DAYS[2], None)]


def test_a_site_of_points_alone_is_counted_and_placed(tmp_path, browser):
    points = {"lon": [37.5, 37.5, 37.5001, 37.6, 37.55], "lat": [47.2, 47.2, 47.2, 47.1, 47.1]}
    points |= {
        "date": [DAYS[1], DAYS[2], DAYS[2], DAYS[2], DAYS[0]],
        "damage": [*["destroyed"] * 3, "severe", "destroyed"],
    }
    views = lake_with(tmp_path, {destruction.DAMAGE_LABELS: pl.DataFrame(points).with_columns(site=pl.lit("x"))})
    with opened(browser, written(tmp_path, views, {"x": SETTINGS})) as page:
        answer = page.locator(".answer").inner_text()
    assert "mark 2 points as destroyed" in answer and "in the north-west of the site, around 47.2000°N, 37.50" in answer


def test_districts_astride_the_antimeridian_keep_their_size_and_stay_together():
    outlines = ground.boxes(np.array([[178.0, -18, 179.5, -17], [179.5, -18, 181, -17]]))
    flat = Districts.of(["a", "b"], outlines, equal_area_crs(*middle_of(outlines)))
    assert shapely.area(flat.outlines) == pytest.approx([ground.area_m2(each) for each in outlines], rel=0.002)
    assert flat.bounds[2] - flat.bounds[0] == pytest.approx(320e3, rel=0.02)


@given(st.integers(0, 1000), st.floats(0.05, 20))
def test_names_never_overlap(seed, scale):
    random = np.random.default_rng(seed)
    points, widths = random.uniform(0, 300, (40, 2)), random.uniform(20, 120, 40)
    shown = np.flatnonzero(label_scales(points, widths, random.uniform(0, 1, 40)) <= scale)
    for one, other in combinations(shown, 2):
        across, down = np.abs(points[one] - points[other]) * scale + 1e-9
        assert across >= (widths[one] + widths[other]) / 2 or down >= LINE_PX


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30), st.integers(0, 3))
def test_each_district_has_the_colour_whose_label_holds_its_figure(values, decimals):
    units = Units(decimals)
    shading = Shading.of(np.array(values), units, darker_is_higher=True)
    assert len(set(shading.colours)) == len(set(shading.labels)) == len(shading.labels) <= 8
    for value in values:
        label = shading.labels[shading.colours.index(shading.colour_of(value))]
        figure, *edges = (
            float(each)
            for each in f"{units(value)} {label}".translate({8722: "-", 44: ""}).split()
            if each[-1].isdigit()
        )
        low, high = [-np.inf, *edges] if "Under" in label else [*edges, np.inf][:2]
        assert low <= figure < high or figure == pytest.approx(high, abs=10.0**-decimals)


def test_estimates_lose_the_digits_that_mean_nothing():
    assert [rounded(each) for each in (0.4, 151.6, 24_060, 4_215_900)] == ["0", "152", "24,100", "4,220,000"]
    assert rounded_span(10_080, 10_120) == "10,000 to 10,200"


@pytest.mark.parametrize(
    ("name", "credit"),
    [
        ("ben_ppp_2020_UNadj.tif", "WorldPop"),
        ("geoBoundaries-BEN-ADM2.geojson", "geoBoundaries"),
        ("103_buildings.csv.gz", "Google"),
        ("benin-latest.osm.pbf", "OpenStreetMap"),
        ("S2A_33TWM_20230818_0_L2A/B04.tif", "Copernicus"),
        ("BJGE61FL.zip", "DHS"),
        ("cosmos/microscope_2020.tif", None),
    ],
)
def test_a_source_is_known_by_its_name(name, credit):
    assert [credit in each for each in credits_for([name])] == ([True] if credit else [])
