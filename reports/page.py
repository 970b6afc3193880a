"""The report: one offline HTML page, and its maps as pictures."""

import datetime
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from ..core.version import VERSION
from .background import Background, Pictures
from .chapters import Chapter, chapters_of
from .figures.canvas import chart, rasterised
from .maps.locator import locator
from .maps.poverty import PovertyMap
from .maps.site import PICTURE_BYTES, SiteMap
from .maps.slides import Imprint, poverty_slide, site_slide
from .pictures import picture
from .views import Views
from .wording import day, place

WEB = Path(__file__).with_name("web")
SLIDE_QUALITY = 70


@dataclass(frozen=True)
class Report:
    html: str
    slides: dict[tuple[str, str], np.ndarray]
    """RGB pixels, by subject and name."""


def report_of(views: Views, background: Background, pictures: Pictures, is_out_of_date: bool) -> Report:
    chapters = chapters_of(views, background, pictures)
    made = f"Made on {day(datetime.date.today())} by earthtally {VERSION}."
    imprint = Imprint(background.title, made, background.credits, is_out_of_date)
    slides = {_key(chapter): _slide(chapter, imprint) for chapter in chapters if chapter.map}
    picture_bytes = PICTURE_BYTES // max(1, len(pictures.sites))
    maps = [chapter.map and _map(chapter.map, slides[_key(chapter)], picture_bytes) for chapter in chapters]

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"chart": chart, "picture": picture, "day": day}
    html = environment.get_template("report.html").render(
        background=background, made=made, chapters=chapters, maps=maps, **_styles_and_scripts(any(maps))
    )
    return Report(html.replace("\0", ""), slides)


def _key(chapter: Chapter) -> tuple[str, str]:
    return chapter.answer.subject.lower(), chapter.answer.name


def _slide(chapter: Chapter, imprint: Imprint) -> np.ndarray:
    draw = poverty_slide if isinstance(chapter.map, PovertyMap) else site_slide
    return rasterised(draw, chapter.map, chapter.answer, imprint)


def _map(shown: PovertyMap | SiteMap, slide: np.ndarray, picture_bytes: int) -> dict[str, Any]:
    common = {"slide": picture(slide, "webp", SLIDE_QUALITY), "where": None, "close_ups": []}
    if isinstance(shown, PovertyMap):
        return common | {"kind": "poverty", "data": shown.for_page(), "globe": chart(locator, *shown.centre)}
    close_ups = [
        (each, shown.position(each.lon, each.lat), place(each.lon, each.lat)) for each in shown.pictures.close_ups
    ]
    return common | {
        "kind": "site",
        "data": shown.for_page(picture_bytes),
        "globe": chart(locator, *shown.damage.centre),
        "where": place(*shown.damage.centre),
        "close_ups": close_ups,
    }


def _styles_and_scripts(has_maps: bool) -> dict[str, list[Markup]]:
    styles, scripts = [WEB / "report.css"], [WEB / "print.js"]
    if has_maps:
        leaflet = files("xstatic.pkg.leaflet") / "data"
        styles = [leaflet / "leaflet.css", *styles, WEB / "maps.css"]
        scripts += [leaflet / "leaflet.js", *(WEB / f"{name}.js" for name in ("districts", "painter", "maps"))]

    def text_of(file: Any) -> Markup:
        return Markup(re.sub(r"//# sourceMappingURL=.*", "", file.read_text(encoding="utf-8")))

    return {"styles": list(map(text_of, styles)), "scripts": list(map(text_of, scripts))}
