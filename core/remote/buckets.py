"""Files in Amazon's, Google's and Azure's buckets, through Arrow or GDAL. Every fault is an OSError."""

import glob
import os
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from . import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, RETRIES, RemoteFile, Stream

# With none of these, the libraries would spend seconds asking a cloud machine's metadata service for credentials.
CREDENTIALS = {
    "AWS": ["AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "~/.aws/credentials"],
    "GS": ["GOOGLE_APPLICATION_CREDENTIALS", "~/.config/gcloud/application_default_credentials.json"],
    "AZURE": ["AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_CONNECTION_STRING"],
}


def is_anonymous(cloud: str) -> bool:
    if choice := os.environ.get(f"{cloud}_NO_SIGN_REQUEST"):
        return choice.upper() in ("YES", "TRUE", "ON", "1")
    return not any(_is_file(each) if "/" in each else os.environ.get(each) for each in CREDENTIALS[cloud])


@cache
def _is_file(name: str) -> bool:
    return Path(name).expanduser().exists()


def gdal_options() -> dict[str, Any]:
    """So that GDAL reaches the buckets that Arrow does."""
    options: dict[str, Any] = {f"{cloud}_NO_SIGN_REQUEST": is_anonymous(cloud) for cloud in CREDENTIALS}
    if endpoint := _s3_endpoint():
        scheme, _, host = endpoint.rstrip("/").partition("://")
        options |= {"AWS_S3_ENDPOINT": host, "AWS_HTTPS": scheme == "https", "AWS_VIRTUAL_HOSTING": False}
    return options


def _s3_endpoint() -> str | None:
    """By the name that Amazon's tools give it, or else GDAL's."""
    endpoint = next(
        filter(None, map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_S3_ENDPOINT"))), ""
    )
    scheme = "http" if os.environ.get("AWS_HTTPS", "").upper() in ("NO", "FALSE") else "https"
    return endpoint if "://" in endpoint else endpoint and f"{scheme}://{endpoint}"


def _locate(url: str) -> tuple[Any, str]:
    scheme, _, path = url.partition("://")
    settings = tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", "GS_", "GOOGLE_", "AZURE_")))
    return _file_system(scheme, path.partition("/")[0], settings), path


@cache
def _file_system(scheme: str, bucket: str, _settings: object) -> Any:
    import pyarrow.fs

    fs: Any = pyarrow.fs
    if scheme == "gs":
        from datetime import timedelta

        return fs.GcsFileSystem(anonymous=is_anonymous("GS"), retry_time_limit=timedelta(seconds=CONNECT_TIMEOUT_S))
    if scheme == "az":
        return fs.AzureFileSystem(**_azure_account())
    endpoint = _s3_endpoint()
    return fs.S3FileSystem(
        anonymous=is_anonymous("AWS"),
        endpoint_override=endpoint or None,
        region=os.environ.get("AWS_REGION", "us-east-1") if endpoint else fs.resolve_s3_region(bucket),
        connect_timeout=CONNECT_TIMEOUT_S,
        request_timeout=READ_TIMEOUT_S,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(RETRIES),
    )


def _azure_account() -> dict[str, str]:
    connection = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "")
    parts = dict(part.split("=", 1) for part in connection.split(";") if "=" in part)
    token = parts.get("SharedAccessSignature") or os.environ.get("AZURE_STORAGE_SAS_TOKEN")
    account = {
        "account_name": parts.get("AccountName") or os.environ.get("AZURE_STORAGE_ACCOUNT"),
        "account_key": parts.get("AccountKey") or os.environ.get("AZURE_STORAGE_ACCESS_KEY"),
        "sas_token": token and f"?{token.lstrip('?')}",
    }
    if not account["account_name"] or is_anonymous("AZURE"):
        raise OSError("set AZURE_STORAGE_ACCOUNT and a key or token, or name a public file by its https:// address")
    scheme, _, rest = parts.get("BlobEndpoint", "").partition("://")
    if rest and ".core.windows.net" not in rest:
        account |= {"blob_storage_scheme": scheme, "blob_storage_authority": rest.partition("/")[0]}
    return {name: value for name, value in account.items() if value}


def _described(info: Any) -> RemoteFile:
    return RemoteFile(info.size, str(info.mtime_ns), True, info.base_name)


def describe(url: str) -> RemoteFile:
    files, path = _locate(url)
    if not (info := files.get_file_info(path)).is_file:
        raise FileNotFoundError("there is no such file")
    return _described(info)


def matches(pattern: str) -> dict[str, RemoteFile]:
    """As in a folder, `*` stays within one part of the path, and `**` spans several."""
    from pyarrow.fs import FileSelector

    files, path = _locate(pattern)
    parts = path.split("/")
    folder = list(takewhile(lambda part: not glob.has_magic(part), parts))
    found = {}
    for info in files.get_file_info(FileSelector("/".join(folder), recursive=len(parts) > len(folder) + 1)):
        is_as_deep = "**" in parts or info.path.count("/") == path.count("/")
        if info.is_file and is_as_deep and fnmatchcase(info.path.lower(), path.replace("**/", "*").lower()):
            found[f"{pattern.partition('://')[0]}://{info.path}"] = _described(info)
    if not found:
        raise FileNotFoundError("no file matches")
    return found


def open_from(url: str, start: int, _end: int | None = None) -> Stream:
    files, path = _locate(url)
    file = files.open_input_file(path)
    file.seek(start)
    return file


def for_gdal(url: str) -> str:
    scheme, _, path = url.partition("://")
    return f"/vsi{scheme}/{path}"
