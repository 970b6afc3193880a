"""Asking a STAC catalogue for its items. Every fault is an OSError."""

import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urljoin

from ..core.errors import PastLimitError
from ..core.remote import CONNECT_TIMEOUT_S, READ_TIMEOUT_S
from ..study.imagery import Stac

PAGE_SIZE = 100
MAX_ITEMS = 20_000

Json = dict[str, Any]


def search_items(stac: Stac, bounds: list[float]) -> Iterator[Json]:
    """With their assets' full addresses. A catalogue may give more than was asked for."""
    from pystac import STACError, STACTypeError
    from pystac_client.exceptions import APIError
    from pystac_client.warnings import FallbackToPystac, NoConformsTo

    for kind in (NoConformsTo, FallbackToPystac):  # They say only that a catalogue is static.
        warnings.filterwarnings("ignore", category=kind)
    try:
        for count, item in enumerate(_items(stac, bounds), 1):
            if count > MAX_ITEMS:
                raise PastLimitError(f"{stac.key()} finds over {MAX_ITEMS:,} items. Narrow its dates or its area.")
            own = next((link["href"] for link in item.get("links", []) if link["rel"] == "self"), "")
            for asset in item["assets"].values():
                asset["href"] = urljoin(urljoin(stac.url, own), asset.get("href", ""))
            yield item
    except APIError as error:
        status = getattr(error, "status_code", None)
        raise OSError(f"its server answers {status}" if status else "its server is silent, busy or broken") from None
    except (ValueError, KeyError, STACError, STACTypeError):
        raise OSError("its answer is cut short, or is not STAC") from None


def _items(stac: Stac, bounds: list[float]) -> Iterator[Json]:
    from pystac_client import Client
    from pystac_client.stac_api_io import StacApiIO

    from ..core.remote.web import retries

    url, _, query = stac.url.partition("?")
    reader = StacApiIO(max_retries=retries())
    client = Client.open(
        url, parameters=dict(parse_qsl(query)), stac_io=reader, timeout=(CONNECT_TIMEOUT_S, READ_TIMEOUT_S)
    )
    if client.has_conforms_to() and client.conforms_to("ITEM_SEARCH"):
        days = f"{stac.start or '..'}/{stac.end or '..'}" if stac.start or stac.end else None
        found = client.search(collections=[stac.collection], bbox=bounds, datetime=days, limit=PAGE_SIZE)
        yield from (item for item in found.items_as_dicts() if item.get("collection") in (stac.collection, None))
    elif collection := client if client.id == stac.collection else client.get_child(stac.collection):
        for _, _, items in collection.walk():
            yield from (item.to_dict(transform_hrefs=False) for item in items)
