"""The demo's report, as a reader meets it."""

import io
import re

import numpy as np
import polars as pl
import pytest
from pages import opened
from PIL import Image
from support import build, column_study, edit, query, survey_rows

from earthtally import __version__
from earthtally.demo.city import ORIGIN, PATCH_PX
from earthtally.demo.drawing import utm_grid

POVERTY, SITE = '.explorer[data-kind="poverty"]', '.explorer[data-kind="site"]'


@pytest.fixture
def page(demo, browser):
    with opened(browser, demo / "lake/report.html") as page:
        yield page


def numbers_in(text):
    return [float(each.replace(",", "")) for each in re.findall(r"\d[\d,]*\.?\d*", text)]


def pixels_of(element):
    return np.array(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def canvas_of(page):
    return page.locator(f"{SITE} canvas.painted").evaluate("canvas => canvas.toDataURL()")


def test_the_first_screen_holds_every_answer_with_its_range_and_how_far_to_trust_it(demo, page):
    answers = page.locator(".answer").all()
    assert len(answers) == 5 and f"by earthtally {__version__}" in page.locator("header").inner_text()
    for answer in answers:
        box = answer.bounding_box()
        assert box["y"] + box["height"] < 768 and len(answer.locator(".trust").inner_text()) > 40
        assert len(numbers_in(answer.locator(".range").inner_text())) == 2
    poverty, city, own, vendor, objects = (answer.inner_text() for answer in answers)

    total = query(demo, "SELECT n_poor, n_poor_low, n_poor_high FROM poverty_totals WHERE is_headline").row(0)
    assert numbers_in(poverty)[:3] == pytest.approx(total, rel=0.01) and "poverty line of 1.9" in poverty
    assert (
        f"are {query(demo, 'SELECT area_name FROM poverty_areas WHERE is_headline ORDER BY rank')[0, 0]} (" in poverty
    )
    worst = query(demo, "SELECT area_name FROM destruction_areas ORDER BY date DESC, buildings_destroyed DESC")[0, 0]
    assert numbers_in(city)[0] == pytest.approx(pl.read_csv(demo / "city/planted.csv", glob=False).height, rel=0.05)
    assert f"worst hit are {worst} (" in city and "between 1 January 2020 and 1 October 2020" in city
    assert "Our poverty map is unfair: places where access is remote look better off" in own and "would miss" in own
    assert "biased_map is unfair: places where minority is 1 look poorer" in vendor
    assert numbers_in(objects)[0] == pytest.approx(
        pl.read_csv(demo / "villages/survey.csv", glob=False)["planted_huts"].sum(), rel=0.05
    )

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert not re.search(r"gbdt|feature_set|\.parent\.|\bNone\b|\bnan\b|null", page.locator("body").inner_text())
    assert page.locator("#notice").count() == 0 and page.locator("#analyst img").count() == 14
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")


def test_a_click_gives_the_estimate_beside_the_surveys_own_and_the_list_follows(demo, page):
    explorer, areas = (
        page.locator(POVERTY),
        query(demo, "FROM poverty_areas WHERE is_headline ORDER BY rank, area_name"),
    )
    assert explorer.locator(".ranking .district").all_inner_texts() == areas["area_name"].to_list()
    assert sorted(explorer.locator(".name").all_inner_texts()) == sorted(areas["area_name"])
    assert explorer.locator(".legend i").count() >= 3

    explorer.scroll_into_view_if_needed()
    box = explorer.locator(".map").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.9)
    south = areas.filter(area_name="South").row(0, named=True)
    ours, own, *_ = map(numbers_in, explorer.locator(".card dd").all_inner_texts())
    assert ours == [round(100 * south[f"poverty_rate{end}"]) for end in ("", "_low", "_high")]
    assert own == [*(round(100 * south[f"direct_rate{end}"]) for end in ("", "_low", "_high")), south["n_clusters"]]
    assert explorer.locator('[aria-pressed="true"] .district').inner_text() == "South"

    explorer.get_by_label("Number of poor people").check()
    by_number = areas.sort("n_poor", descending=True)["area_name"].to_list()
    assert explorer.locator(".ranking .district").all_inner_texts() == by_number
    assert explorer.locator(".card h4").inner_text() == "South"


def test_the_date_changes_the_map_its_count_and_its_list(demo, page):
    explorer, last = page.locator(SITE), canvas_of(page)
    assert re.fullmatch(r"\d+ m", explorer.locator(".leaflet-control-scale").inner_text())
    assert re.search(r"1\.08\d+°N, 32\.82\d+°E", explorer.inner_text())
    explorer.get_by_label("Date").fill("3")
    rows = query(demo, "FROM destruction_areas WHERE date = '2020-05-01' ORDER BY buildings_destroyed DESC")
    assert explorer.locator(".tag.after").inner_text() == "Image of 1 May 2020" and canvas_of(page) != last
    assert numbers_in(explorer.locator(".moment").inner_text())[2] == round(rows["buildings_destroyed"].sum())
    assert explorer.locator(".ranking strong").all_inner_texts() == [f"{n:.0f}" for n in rows["buildings_destroyed"]]

    explorer.get_by_label("Show damage").uncheck()
    after = canvas_of(page)
    explorer.get_by_label("Before and after").check()
    assert explorer.locator(".tag.before").inner_text() == "Before: 1 January 2020" and canvas_of(page) != after
    explorer.locator(".swipe").fill("0")
    assert canvas_of(page) == after


def test_marks_lie_on_the_planted_ruins(demo, page):
    """The city is a square of 480 m that fills the map's height."""

    marked = pixels_of(page.locator(f"{SITE} .map"))
    page.locator(SITE).get_by_label("Show damage").uncheck()
    is_marked = np.abs(marked - pixels_of(page.locator(f"{SITE} .map"))).sum(2) > 60
    ruins, side = pl.read_csv(demo / "city/planted.csv", glob=False), 40 * PATCH_PX
    x, y = np.array(utm_grid(*ORIGIN, side, side).to_pixels(ruins["longitude"], ruins["latitude"])) / side - 0.5
    height, width = is_marked.shape
    rows, columns = (height / 2 + y * (height - 26)).astype(int), (width / 2 + x * (height - 26)).astype(int)
    assert is_marked[rows, columns].mean() > 0.9 and is_marked.mean() < 0.1


def test_everything_works_by_keyboard(page):
    stops = []
    while len(stops) < 60 and not page.evaluate("document.activeElement.matches('.ranking button')"):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("getComputedStyle(document.activeElement).outlineStyle"))
    assert len(stops) < 25 and "none" not in stops
    names = page.locator(f"{POVERTY} .ranking .district").all_inner_texts()
    for key, place in (("ArrowDown", 1), ("End", 8), ("ArrowUp", 7)):
        page.keyboard.press(key)
        assert page.locator(f"{POVERTY} .card h4").inner_text() == names[place]
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.tagName") == "SUMMARY"
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    assert page.locator(f"{SITE} .moment").inner_text().startswith("1 February 2020")


def test_nothing_spills_over_a_phone(demo, browser):
    with opened(browser, demo / "lake/report.html", 390, 844) as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate("[...document.querySelectorAll('.table')].every(t => t.scrollWidth <= t.clientWidth)")
        assert all(each.bounding_box()["width"] > 340 for each in page.locator(".map").all())
        assert page.locator(".answer .headline").first.bounding_box()["y"] < 300


def test_print_has_the_maps_every_date_and_all_that_was_folded(page):
    folded = page.locator("details:not([open])").count()
    assert page.pdf().count(b"/Subtype /Image") > 30 and page.locator("details:not([open])").count() == folded > 5
    page.emulate_media(media="print")
    assert page.locator(".slide:visible").count() == 2 and page.locator(".map:visible").count() == 0
    frames = page.locator(".frames canvas:visible").evaluate_all("all => all.map(canvas => canvas.toDataURL())")
    assert len(set(frames)) == 9
    assert page.locator("#analyst img").last.bounding_box()["height"] > 50


def test_with_no_scripts_the_maps_are_pictures(demo, browser):
    with opened(browser, demo / "lake/report.html", java_script_enabled=False) as page:
        assert page.locator(".slide:visible").count() == 2 and page.locator(".explorer:visible").count() == 0
    for file in query(demo, "FROM report_maps")["file"]:
        assert Image.open(demo / "lake" / file).size == (1920, 1080)


@pytest.mark.parametrize("blindness", ["protanopia", "deuteranopia", "tritanopia", "achromatopsia"])
def test_the_colour_blind_can_tell_the_colours_apart(page, blindness):
    page.context.new_cdp_session(page).send("Emulation.setEmulatedVisionDeficiency", {"type": blindness})

    def seen(explorer):
        return np.array([pixels_of(each)[6, 8] for each in page.locator(f"{explorer} .legend i").all()])

    assert (np.diff(seen(POVERTY) @ [0.3, 0.6, 0.1]) > 15).all()
    assessed, estimated = seen(SITE)[:2]
    assert np.linalg.norm(assessed - estimated) > 100


def test_users_text_stays_text(demo_copy, browser):
    name = "</script><img src=x onerror=alert(1)> $x^$ '"
    file = demo_copy / "earthtally.toml"
    model = (demo_copy / "lake" / query(demo_copy, "SELECT weights FROM destruction_models").item()).read_bytes()
    (demo_copy / "kept.pt").write_bytes(model)
    edit(demo_copy / "city/quarters.geojson", "North-east", name)
    edit(file, "[sites.city]", f'[sites."{name}"]')
    site = "[sites" + file.read_text().partition("[sites")[2] + f'weights = "kept.pt"\n[report]\ncredits = "{name}"\n'
    column_study(demo_copy, survey_rows().rename({"roofs": name}), "\n" + site)
    edit(file, '{ own = ["roofs"] }', f'{{ "{name}" = ["<*"] }}')
    build(demo_copy, skip=())
    with opened(browser, demo_copy / "lake/report.html") as page:
        page.locator(f"{SITE} path").first.hover()
        for place in (".ranking .district", ".card h4", ".name span", ".credits li", ".leaflet-tooltip"):
            assert name in page.locator(place).all_inner_texts()
        assert f"Destruction: {name}" in page.locator("h2").all_inner_texts()
        assert page.locator('img[src="x"]').count() == 0
    assert query(demo_copy, "FROM features_wide")[name].dtype == pl.Float64
    assert [each.parent.name for each in demo_copy.glob("lake/**/*.png")] == ["maps"]
