"""Each map as a picture that stands alone: for a slide, for print, and for a reader whose viewer runs no scripts."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke

from ..answers.answer import Answer
from ..figures.canvas import outline_patch
from ..wording import day, place
from .districts import Districts
from .locator import draw_locator
from .poverty import PovertyMap
from .ranking import NO_ESTIMATE, Ranking
from .site import ASSESSED, ESTIMATED, SiteMap

WIDTH, HEIGHT, DPI = 12.8, 7.2, 150
MAP = (0.3, 0.75, 7.5, 6.15)
"""Left, bottom, width and height, in inches, as are all positions here."""
PANEL_LEFT, PANEL_WIDTH = 8.15, 4.35
SCREEN_DPI = 90
"""Names are laid out as on a screen with so many pixels to the inch."""
LISTED = 8
INK, QUIET, PAPER, NAVY = "#1b2530", "#55616d", "#eef2f5", "#12395b"
ALARM = "#b3261e"
LEAST_MARK_PT = 2.2


@dataclass(frozen=True)
class Imprint:
    title: str
    made: str
    credits: list[str]
    is_out_of_date: bool


def poverty_slide(poverty: PovertyMap, answer: Answer, imprint: Imprint) -> Figure:
    slide, ranking = _Slide(poverty.districts.bounds, answer, imprint), poverty.rankings[0]
    assert ranking.shading
    colours = [NO_ESTIMATE] * len(poverty.districts.names)
    for entry in ranking.entries:
        colours[entry.district] = ranking.shading.colour_of(entry.value)
    slide.draw_districts(poverty.districts, colours)
    slide.list_districts(ranking, poverty.districts, "The poorest districts")
    slide.finish(ranking.title, ranking.legend, poverty.centre)
    return slide.figure


def site_slide(site: SiteMap, answer: Answer, imprint: Imprint) -> Figure:
    slide, last, marks = _Slide(np.array(site.damage.bounds), answer, imprint), site.moments[-1], site.damage.marks
    image = [*site.pictures.later.values()][-1] if site.pictures.later else []
    for piece in [*image, *filter(None, [last.unseen])]:
        slide.map.imshow(piece.rgba, extent=(piece.west, piece.east, piece.south, piece.north))

    side_pt = max(LEAST_MARK_PT, site.damage.side_m * slide.inches_per_m * 72)
    for own, colour in (
        (marks.filter(marks["assessed"].is_null()), ESTIMATED),
        (marks.drop_nulls("assessed"), ASSESSED),
    ):
        east, south = (own.select("column", "row").to_numpy().T + 0.5) * site.damage.side_m
        slide.map.scatter(east, -south, side_pt**2, colour, marker="s", linewidths=0, alpha=0.75)
    if site.districts:
        slide.draw_districts(site.districts, "none")

    if last.ranking and site.districts:
        slide.list_districts(last.ranking, site.districts, "The worst-hit districts")
    else:
        slide.explain(site, answer)
    legend = site.legend if last.unseen else [each for each in site.legend if each[0] in (ASSESSED, ESTIMATED)]
    slide.finish(f"By {day(last.date)}", legend, site.damage.centre, place(*site.damage.centre))
    return slide.figure


class _Slide:
    """A map on the left, and its answer on the right."""

    def __init__(self, bounds: np.ndarray, answer: Answer, imprint: Imprint) -> None:
        self.figure = Figure(figsize=(WIDTH, HEIGHT), dpi=DPI)
        self.inches_per_m = float((0.95 * np.array(MAP[2:]) / (bounds[2:] - bounds[:2])).min())
        middle, half = (bounds[:2] + bounds[2:]) / 2, np.array(MAP[2:]) / 2 / self.inches_per_m
        self._corner, self._far_corner = middle - half, middle + half
        self.map = self._axes(*MAP)
        self.map.set(facecolor=PAPER, xticks=[], yticks=[], xlim=(self._corner[0], self._far_corner[0]))
        self.map.set_ylim(self._corner[1], self._far_corner[1])
        self.map.spines[:].set_visible(False)

        self._top = MAP[1] + MAP[3]
        self._write(f"{answer.subject}: {answer.name}", 13, QUIET, most_lines=1)
        self._write(answer.headline, 19, NAVY, weight="bold", most_lines=3)
        self._write(answer.range or "", 13, INK)
        credits = f" Sources: {'; '.join(imprint.credits)}" if imprint.credits else ""
        footer = f"{imprint.title}. {imprint.made} Boundaries and names imply no endorsement.{credits}"
        size = 8 if len(footer) < 750 else 6  # A credit is never cut.
        self._text(MAP[0], MAP[1] - 0.08, textwrap.fill(footer, 1600 // size), size, QUIET, va="top")
        if imprint.is_out_of_date:
            self._text(
                MAP[0], HEIGHT - 0.22, "Do not act on this map: its study is out of date.", 13, ALARM, weight="bold"
            )

    def draw_districts(self, districts: Districts, fill: list[str] | str) -> None:
        """White borders on a dark line, which shows where there is no fill."""
        outlines, width = [*map(outline_patch, districts.outlines)], 0.6 if len(districts.names) < 200 else 0.25
        self.map.add_collection(PatchCollection(outlines, facecolor="none", edgecolor=QUIET, linewidth=width + 1.2))
        self.map.add_collection(PatchCollection(outlines, facecolor=fill, edgecolor="white", linewidth=width))
        has_room = districts.label_scales <= self.inches_per_m * SCREEN_DPI
        is_inside = ((districts.label_points > self._corner) & (districts.label_points < self._far_corner)).all(1)
        halo = [withStroke(linewidth=2.4, foreground="white")]
        for index in np.flatnonzero(has_room & is_inside):
            where, name = districts.label_points[index], districts.names[index]
            self.map.text(*where, name, size=9, color=INK, ha="center", va="center", path_effects=halo, clip_on=True)

    def list_districts(self, ranking: Ranking, districts: Districts, heading: str) -> None:
        self._top -= 0.1
        self._write(f"{heading}, with ranges", 12, INK, weight="bold")
        ranking = replace(ranking, entries=ranking.entries[:LISTED])
        entries = ranking.entries
        height = min(0.32 * len(entries), self._top - 2.65)
        axes = self._axes(PANEL_LEFT + 1.55, self._top - height, 0.95, height)
        for row, entry in enumerate(entries):
            y, name = self._top - height * (row + 0.5) / len(entries), districts.names[entry.district]
            self._text(PANEL_LEFT, y, name if len(name) <= 17 else f"{name[:16]}…", 11, INK, va="center")
            self._text(PANEL_LEFT + 3.2, y, entry.text, 11, INK, va="center", ha="right", weight="bold")
            self._text(PANEL_LEFT + 3.3, y, entry.span, 9.5, QUIET, va="center")
            axes.plot(ranking.reach, [row, row], color=PAPER, linewidth=5, solid_capstyle="butt")
            axes.plot([entry.low, entry.high], [row, row], color="#5b93c7", linewidth=5, solid_capstyle="butt")
            axes.plot(entry.value, row, "|", color=NAVY, markersize=10, markeredgewidth=2, clip_on=False)
        axes.set(xlim=ranking.reach, ylim=(len(entries) - 0.5, -0.5))
        axes.set_axis_off()

    def explain(self, site: SiteMap, answer: Answer) -> None:
        """In place of a list of districts."""
        self._write(" ".join(answer.details), 11, INK, most_lines=4)
        side = min(1.9, self._top - 2.85)
        for close_up in site.pictures.close_ups[:1] if side > 0.5 else []:
            for index, (name, pixels) in enumerate((("Before", close_up.before), (day(close_up.date), close_up.after))):
                axes = self._axes(PANEL_LEFT + index * (side + 0.1), self._top - side - 0.25, side, side)
                axes.imshow(pixels)
                axes.set_title(name, size=10, pad=3)
                axes.set_axis_off()

    def finish(self, title: str, legend: list[tuple[str, str]], centre: tuple[float, float], where: str = "") -> None:
        self.figure.legend(
            [Patch(facecolor=colour, edgecolor=QUIET, linewidth=0.5) for colour, _ in legend],
            [label for _, label in legend],
            title=textwrap.shorten(title, 34, placeholder="…"),
            title_fontproperties={"size": 11, "weight": "bold"},
            fontsize=10,
            alignment="left",
            labelspacing=0.3,
            borderpad=0,
            borderaxespad=0,
            loc="lower left",
            bbox_to_anchor=(PANEL_LEFT / WIDTH, MAP[1] / HEIGHT),
        )
        left = PANEL_LEFT + PANEL_WIDTH - 1.3
        draw_locator(self._axes(left, MAP[1] + 0.25, 1.3, 1.3), *centre)
        self._text(left + 1.3, MAP[1], where, 9, QUIET, ha="right")
        self._draw_scale_and_north()

    def _draw_scale_and_north(self) -> None:
        metres = _round_length(1.3 / self.inches_per_m)
        inches, left, bottom = metres * self.inches_per_m, MAP[0] + 0.2, MAP[1] + 0.18
        on_page = {"transform": self.figure.dpi_scale_trans, "linewidth": 0}
        self.figure.add_artist(Rectangle((left - 0.1, bottom - 0.08), inches + 0.6, 0.44, color="#ffffffcc", **on_page))
        self.figure.add_artist(Rectangle((left, bottom), inches, 0.05, color=INK, **on_page))
        self._text(left, bottom + 0.12, f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m", 10, INK)
        self._text(left + inches + 0.12, bottom + 0.04, "↑N", 12, INK)

    def _write(self, text: str, size: float, colour: str, weight: str = "normal", most_lines: int = 2) -> None:
        """Under what the panel already holds."""
        letters = int(PANEL_WIDTH * 72 / size / (0.66 if weight == "bold" else 0.56))
        lines = textwrap.wrap(text, letters, max_lines=most_lines, placeholder="…")
        self._text(PANEL_LEFT, self._top, "\n".join(lines), size, colour, weight=weight, va="top")
        self._top -= len(lines) * size * 1.2 / 72 + 0.08

    def _text(self, x: float, y: float, text: str, size: float, colour: str, **style: Any) -> None:
        self.figure.text(x / WIDTH, y / HEIGHT, text, size=size, color=colour, **style)

    def _axes(self, left: float, bottom: float, width: float, height: float) -> Any:
        return self.figure.add_axes((left / WIDTH, bottom / HEIGHT, width / WIDTH, height / HEIGHT))


def _round_length(most: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is no more."""
    power = 10 ** np.floor(np.log10(most))
    return float(max(factor * power for factor in (1, 2, 5) if factor * power <= most))
