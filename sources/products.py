"""Satellite products as they are delivered: a file for each band, and another that marks the clouds."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from ..core.errors import EarthtallyError, listed
from ..core.remote import is_remote

COLOURS = ("red", "green", "blue")
BAND = r"b\d\d?a?|band_?\d\d?|red|green|blue|[rgb]$|nir\d*|swir\d*|coastal|rededge\d?"
MASK = r"scl|qa_pixel"
PICTURE = r"tci|visual"
EXTRA = r"(cld|aot|wvp|qa_radsat|qa_aerosol|st_(qa|trad|urad|drad|atran|emis|emsd|cdist)|[sv][az]a)(?=(_\d\dm)?$)"
PART_OF_PRODUCT = re.compile(
    rf"(?P<before>.*)(^|[ _.-])(?P<part>{BAND}|{MASK}|{PICTURE}|{EXTRA})([_.-](?P<metres>\d\d?)m)?(?P<after>[ _.-].*)?"
)
RESOLUTION_FOLDER = re.compile(r"R\d\dm")  # Sentinel-2 keeps its mask in R20m, and its colours in R10m.
METADATA = (
    ".xml",
    ".txt",
    ".json",
    ".ovr",
    ".msk",
    ".tfw",
    ".jgw",
    ".pgw",
    ".j2w",
    ".wld",
    ".prj",
    ".hdr",
    ".imd",
    ".rpb",
)

LANDSAT_4_TO_7 = re.compile(r"(?<![a-z])l[te]0?[457]")
LANDSAT_8_OR_SENTINEL_2 = re.compile(r"(?<![a-z])(l[co]0?[89]|s2[a-d])")
LANDSAT_REFLECTANCE = re.compile(r"_l2s[pr]_.*_02_.*_sr_b\d")
SENTINEL_2_WITH_OFFSET = re.compile(r"s2[a-d]_msil.*_n0[4-9]\d\d_")


@dataclass(frozen=True)
class Delivery:
    """The files of one scene, by the names that the study gives them."""

    images: tuple[str, ...]
    mask: str | None = None

    @property
    def name(self) -> str:
        return self.images[0]

    @property
    def files(self) -> list[str]:
        return [*self.images, *filter(None, [self.mask])]

    def bands(self) -> dict[str, str]:
        """The finest file of each band, under a name such as b4 or red."""
        found: dict[str, str] = {}
        for name in sorted(self.images, key=_metres):
            found.setdefault(band_key(part_of(name)), name)
        return found

    def colours(self, asked: Sequence[int] | None, key: str) -> list[str]:
        """The bands to show as red, green and blue. The study counts them by the numbers in their names."""
        bands = self.bands()
        for wanted in [[f"b{number}" for number in asked]] if asked else self._usual_colours():
            if len(wanted) in (1, 3) and set(wanted) <= set(bands):
                return wanted
        raise EarthtallyError(
            f"{listed(PurePosixPath(name).name for name in bands.values())} are bands of one scene, and "
            f"{f'do not fit {key}' if asked else 'do not say which are red, green and blue'}. "
            f"Set {key} to the numbers in their names, as in bands = [4, 3, 2]."
        )

    def _usual_colours(self) -> list[list[str]]:
        usual, name = [list(COLOURS), ["r", "g", "b"]], self.name.lower()
        if LANDSAT_4_TO_7.search(name):
            return [*usual, ["b3", "b2", "b1"]]
        is_known = LANDSAT_8_OR_SENTINEL_2.search(name) or re.fullmatch(r"b0\d", part_of(name))
        return [*usual, ["b4", "b3", "b2"]] if is_known else usual


def deliveries(root: Path, names: Sequence[str]) -> list[Delivery]:
    """By their names alone. A product's mask is taken from beside its bands, even if the study does not list it."""
    names = [name for name in names if not name.lower().endswith(METADATA)] or names
    found, products = [], dict[tuple[str, str], list[str]]()
    for name in names:
        if product := _product_of(name):
            products.setdefault(product, []).append(name)
        else:
            found.append(Delivery((name,)))

    on_servers: dict[str, list[str]] = {}  # Their folders cannot be listed.
    for name in filter(is_remote, names):
        on_servers.setdefault(PurePosixPath(name).parent.as_posix(), []).append(name)

    @cache
    def masks_in(folder: str) -> dict[tuple[str, str] | None, str]:
        beside = [PurePosixPath(folder, name).as_posix() for name in _names_in(root / folder)]
        beside += on_servers.get(folder, [])
        masks = [name for name in beside if re.fullmatch(MASK, part_of(name)) and not name.lower().endswith(METADATA)]
        return {_product_of(name): name for name in sorted(masks, key=_metres, reverse=True)}

    for product, own in products.items():
        images = [name for name in own if re.fullmatch(BAND, part_of(name))]
        images = images or sorted((name for name in own if re.fullmatch(PICTURE, part_of(name))), key=_metres)[:1]
        folders = (product[0], f"{product[0]}/R20m", f"{product[0]}/R60m")
        mask = next(filter(None, (masks_in(folder).get(product) for folder in folders)), None)
        found += [Delivery(tuple(images), mask)] if images else [Delivery((name,)) for name in own]
    return sorted(found, key=lambda delivery: delivery.name)


def part_of(name: str) -> str:
    """What part of a product a file's name says that it is, such as b04 or scl. Empty if none."""
    fit = _fit(name)
    return fit["part"] if fit else ""


def band_key(name: str) -> str:
    """B04, SR_B4 and band_4 are all b4."""
    return re.sub(r"^(?:sr_)?b(?:and)?[_ ]?0?(?=\d)", "b", name.lower())


def untagged_scaling(name: str) -> tuple[float, float]:
    """The scale and offset of a band whose provider gives them beside the file, and not in it."""
    if LANDSAT_REFLECTANCE.search(name.lower()):
        return 2.75e-5, -0.2
    return (1, -1000) if SENTINEL_2_WITH_OFFSET.search(name.lower()) and part_of(name).startswith("b") else (1, 0)


def _fit(name: str) -> re.Match[str] | None:
    return PART_OF_PRODUCT.fullmatch(name.rpartition("/")[2].rpartition(".")[0].lower())


def _metres(name: str) -> int:
    fit = _fit(name)
    return int((fit and fit["metres"]) or 0)


def _product_of(name: str) -> tuple[str, str] | None:
    """Its folder and the rest of its name."""
    if not (fit := _fit(name)):
        return None
    folder = PurePosixPath(name).parent
    rest = re.sub(r"(^|_)s[rt]$", "", fit["before"]) + (fit["after"] or "")  # Landsat's SR_B4 goes with its QA_PIXEL.
    return (folder.parent if RESOLUTION_FOLDER.fullmatch(folder.name) else folder).as_posix(), rest


def _names_in(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if not name.startswith(".")] if folder.is_dir() else []  # noqa: PTH208
