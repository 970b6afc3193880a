"""Keeping survey clusters' locations out of messages, which people paste into chats and bug reports."""

import re

CELL_KEY = re.compile(r"(?<=\.)[0-3]{12}\b")
IMAGE_NAME = re.compile(r"\S+\.(?:tiff?|vrt|jp2|jpe?g|png|img|ntf)\b", re.IGNORECASE)
DECIMALS = re.compile(r"(?<![\d.])(\d{1,3}\.)\d{2,}")


def without_decimals(text: str) -> str:
    """Whole degrees are about 110 km apart, which is coarser than a district."""
    return DECIMALS.sub(r"\1…", re.sub(r"(?<=\d,)\d{3,}(?=[^\d,]|$)", "…", text))


def without_places(text: str) -> str:
    """A cell's key is its place to 10 km, and an image bought for a cluster is often named by its coordinates."""
    return IMAGE_NAME.sub(lambda name: without_decimals(name[0]), CELL_KEY.sub("CELL", text))
