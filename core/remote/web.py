"""Files over HTTP. Every fault is an OSError."""

import logging
import re
from email.message import Message
from functools import cache, lru_cache
from pathlib import PurePosixPath
from urllib.parse import quote, unquote, urlencode, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import HTTPError

from ..errors import without_secrets
from . import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, RETRIES, RemoteFile

BACKOFF_S = 0.5
BUSY = (429, 500, 502, 503, 504)
NAMING_ADDRESSES = (
    "urllib3.connectionpool",
    "urllib3.util.retry",
    "rasterio._env",
    "rasterio._err",
    "pystac_client.stac_api_io",
)


def _hide_secrets(record: logging.LogRecord) -> bool:
    """A program that calls us may well keep those libraries' logs."""
    record.msg, record.args = without_secrets(re.sub(r"\?\S+", "", record.getMessage())), ()
    return True


for _name in NAMING_ADDRESSES:
    logging.getLogger(_name).addFilter(_hide_secrets)


def retries() -> Retry:
    """They wait as long as a server's Retry-After asks. A machine that is offline should learn so quickly."""
    return Retry(RETRIES, connect=1, read=2, backoff_factor=BACKOFF_S, status_forcelist=BUSY, allowed_methods=None)


@cache
def _session() -> requests.Session:
    session = requests.Session()
    session.headers["Accept-Encoding"] = "identity"  # Sizes and ranges must count the file's own bytes.
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retries()))
    return session


def get(url: str, headers: dict[str, str] | None = None) -> requests.Response:
    try:
        answer = _session().get(url, headers=headers, stream=True, timeout=(CONNECT_TIMEOUT_S, READ_TIMEOUT_S))
    except requests.exceptions.RetryError:
        raise OSError("its server keeps answering that it is busy or broken") from None
    except (requests.ConnectionError, requests.Timeout):
        raise ConnectionError("its server does not answer") from None
    if not answer.ok:
        answer.close()
        fault = FileNotFoundError if answer.status_code == requests.codes.not_found else OSError
        raise fault(f"its server answers {answer.status_code} {answer.reason}")
    return answer


def describe(url: str) -> RemoteFile:
    """Asks for one byte, since a signed address often refuses HEAD, and some servers offer ranges but send all."""
    with get(url, {"Range": "bytes=0-0"}) as answer:
        headers, has_ranges = answer.headers, answer.status_code == requests.codes.partial_content
    size = re.search(r"\d*$", headers.get("Content-Range" if has_ranges else "Content-Length", ""))
    offered = Message()
    offered["Content-Disposition"] = headers.get("Content-Disposition", "")
    file_name = offered.get_filename() or PurePosixPath(unquote(urlsplit(url).path)).name
    version = headers.get("ETag") or headers.get("Last-Modified", "")
    return RemoteFile(int(size[0]) if size and size[0] else None, version, has_ranges, file_name)


class _Body:
    def __init__(self, answer: requests.Response) -> None:
        self._answer = answer

    def read(self, size: int, /) -> bytes:
        try:
            return self._answer.raw.read1(size)
        except HTTPError:
            raise OSError("its server keeps breaking off") from None

    def close(self) -> None:
        self._answer.close()


def open_from(url: str, start: int, end: int | None = None) -> _Body:
    """The bytes from `start` up to `end`, or to the file's own."""
    is_part = bool(start or end)
    answer = get(url, {"Range": f"bytes={start}-{end - 1 if end else ''}"} if is_part else None)
    if is_part and answer.status_code != requests.codes.partial_content:
        answer.close()
        raise OSError("its server has stopped sending parts of it")
    return _Body(answer)


def for_gdal(url: str) -> str:
    """Without HEAD, GDAL learns a file's size by starting to fetch all of it."""
    options = {"use_head": "yes" if _answers_head(url) else "no", "empty_dir": "yes", "url": url}
    return "/vsicurl?" + urlencode(options, quote_via=quote)


@lru_cache(maxsize=1024)
def _answers_head(url: str) -> bool:
    try:
        return _session().head(url, allow_redirects=True, timeout=(CONNECT_TIMEOUT_S, READ_TIMEOUT_S)).ok
    except requests.RequestException:
        return False
