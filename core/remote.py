"""Telling whether a file on a server has changed, without fetching it."""

import os
import re
from urllib.parse import parse_qs
from urllib.request import Request, urlopen

from .errors import EarthtallyError

REMOTE = ("/vsi", "http://", "https://", "s3://", "gs://")
IN_BUCKET = re.compile(r"(?:/vsi(s3|gs)(?:_streaming)?/|(s3|gs)://)(.+)")
TIMEOUT_S = 20


def is_remote(name: str) -> bool:
    return name.startswith(REMOTE)


def remote_signature(name: str) -> str:
    """What changes whenever the file's bytes do. The name is a URL, as GDAL spells it."""
    address, _, query = name.partition("?")
    url = parse_qs(query).get("url", [""])[0] if address == "/vsicurl" else re.sub(r"^/vsicurl\w*/", "", name)
    shown = url.partition("?")[0]  # A query often holds a secret.
    try:
        if url.startswith(("http://", "https://")):
            return _on_the_web(url)
        if bucket := IN_BUCKET.fullmatch(url):
            return _in_a_bucket(bucket[1] or bucket[2], bucket[3])
    except OSError as error:
        raise EarthtallyError(f"{shown} cannot be reached: {error}") from None
    raise EarthtallyError(f"There is no way to tell whether {shown} has changed. Name it by an https:// address.")


def _on_the_web(url: str) -> str:
    """Asks for one byte, since a signed address often refuses HEAD."""
    with urlopen(Request(url, headers={"Range": "bytes=0-0"}), timeout=TIMEOUT_S) as answer:
        size = answer.headers["Content-Range"] or answer.headers["Content-Length"]
        return f"{size} {answer.headers['ETag'] or answer.headers['Last-Modified']}"


def _in_a_bucket(service: str, path: str) -> str:
    from pyarrow import fs

    kind, variable = {"s3": ("S3FileSystem", "AWS"), "gs": ("GcsFileSystem", "GS")}[service]
    is_public = os.environ.get(f"{variable}_NO_SIGN_REQUEST", "").upper() in ("YES", "TRUE", "ON", "1")
    found = getattr(fs, kind)(anonymous=is_public).get_file_info(path)
    if not found.is_file:
        raise FileNotFoundError("there is no such file")
    return f"{found.size} {found.mtime_ns}"
