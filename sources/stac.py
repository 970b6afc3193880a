"""A catalogue's items as a study's files, named as a product with a file for each band is."""

import datetime
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from urllib.parse import urlsplit

import shapely

from ..core import ground
from ..core.errors import EarthtallyError, UnreachableError, without_secrets
from ..core.paths import Paths
from ..core.remote import IN_CATALOGUE
from ..study.imagery import Stac
from .stac_items import Item, items_to_use
from .stac_search import search_items
from .vectors import read_area

WHITE_REFLECTANCE = 0.4
"""The same for every item, so that ground which has not changed looks the same on every date."""
PLANETARY_COMPUTER = re.compile(r"(.*)/api/stac/v1/?(\?.*)?")
AZURE_HOST = ".blob.core.windows.net"
RENEW_BEFORE_S = 900

_tokens: dict[str, tuple[str, float]] = {}  # Each with its expiry. They are never written down.
_signing = threading.Lock()


@dataclass(frozen=True)
class Asset:
    href: str = field(repr=False)
    version: str
    scaling: list[float] | None
    token_url: str | None = field(repr=False)

    def address(self) -> str:
        if not self.token_url or "?" in self.href:
            return self.href
        place, (service, mark, key) = urlsplit(self.href), self.token_url.partition("?")
        account, container = (place.hostname or "").partition(".")[0], place.path.split("/")[1]
        with _signing:
            token = _token(f"{service.rstrip('/')}/{account}/{container}{mark}{key}")
        return f"{self.href}?{token}"


def _token(url: str) -> str:
    from ..core.remote import web

    if _tokens.get(url, ("", 0))[1] < time.time() + RENEW_BEFORE_S:
        try:
            answer = web.get(url).json()
            _tokens[url] = answer["token"], datetime.datetime.fromisoformat(answer["msft:expiry"]).timestamp()
        except (OSError, KeyError, ValueError) as error:
            raise UnreachableError(url, error) from None
    return _tokens[url][0]


@dataclass
class ItemFiles(Paths):
    @classmethod
    def search(cls, stac: Stac, area: Paths) -> "ItemFiles":
        servers, assets = area.servers, {}
        for item in _items(stac, area):
            folder = "/".join(re.sub(r"[^\w.-]", "_", part) for part in (stac.collection, item.id, item.date))
            for part, href in item.hrefs.items():
                scaling = item.scaling.get(part)
                version = f"{without_secrets(href)} {item.made_at} {scaling}"
                assets[f"{IN_CATALOGUE}{folder}/{part}.tif"] = Asset(href, version, scaling, _token_url(stac, href))
        if not assets:
            raise EarthtallyError(
                f'{stac.url} has no item of "{stac.collection}" over {area.key} in those dates ({stac.key()}).'
            )
        servers.assets |= assets
        return cls(tuple(assets), area.root, stac.key(), servers=servers)

    def stretch(self, band_files: Sequence[str]) -> tuple[float, ...] | None:
        """Each band's value for black, then for white. None unless the catalogue says what the values mean."""
        assets = [self.servers.assets[name] for name in band_files]
        scalings = [asset.scaling for asset in assets if isinstance(asset, Asset) and asset.scaling]
        if len(scalings) < 3:
            return None
        return tuple(
            round((level - offset) / scale, 3) for level in (0, WHITE_REFLECTANCE) for scale, offset in scalings
        )


def _items(stac: Stac, area_file: Paths) -> list[Item]:
    area = read_area(area_file)
    assert area is not None
    west, south, east, north = shapely.bounds(ground.unbroken_shapes(area)).tolist()  # pyright: ignore
    bounds = [float(ground.wrap(west)), south, float(ground.wrap(east)), north]

    def search() -> list[dict[str, object]]:
        return [asdict(item) for item in items_to_use(search_items(stac, bounds), stac, area)]

    question = stac.model_dump_json(exclude={"url", "token_url"}) + shapely.to_wkt(area)
    return [Item(**each) for each in area_file.servers.ask(without_secrets(stac.url), search, question)]


def _token_url(stac: Stac, href: str) -> str | None:
    catalogue = PLANETARY_COMPUTER.fullmatch(stac.url)
    if stac.token_url or not (catalogue and (urlsplit(href).hostname or "").endswith(AZURE_HOST)):
        return stac.token_url
    return f"{catalogue[1]}/api/sas/v1/token"
