"""Files on servers. Each is known by a name, which is its address without whatever may be secret."""

from dataclasses import dataclass
from typing import Protocol

WEB = ("http://", "https://")
BUCKETS = ("s3://", "gs://", "az://")
IN_CATALOGUE = "stac://"
CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 60
RETRIES = 4


def is_remote(name: str) -> bool:
    return name.startswith((*WEB, *BUCKETS, IN_CATALOGUE, "/vsi"))


@dataclass(frozen=True)
class RemoteFile:
    """What a server says of a file."""

    size: int | None
    version: str
    """Its ETag, or else its time."""
    has_ranges: bool
    file_name: str


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def close(self) -> None: ...
