"""The review page: one offline file on which a person judges patches by keyboard."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from .pictures import picture

EARLIER_COLUMNS = ["patch_id", "date", "verdict", "buildings", "round", "chance"]


def review_html(site: str, sample: pl.DataFrame, chips: Mapping[str, Sequence[Any]], earlier: pl.DataFrame) -> str:
    """`chips` has each patch before and after. Earlier verdicts are saved again with the new, in one file."""
    patches = sample.select("patch_id", "weight", "reach").to_dicts()
    for patch in patches:
        patch["before"], patch["after"] = map(picture, chips[patch["patch_id"]])
    review = {
        "site": site,
        "round": sample["round"].first(),
        "date": str(sample["date"].first()),
        "patches": patches,
        "earlier": earlier.select(EARLIER_COLUMNS).cast({"date": pl.String}).rows(),
    }
    template = Path(__file__).with_name("web").joinpath("review.html").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True).from_string(template).render(site=site, review=review)
