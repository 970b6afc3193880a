"""The banner at the top of a report that is out of date.

A report cannot be made again while a step fails, so the banner is written into the page as it stands. This module
imports nothing slow, since every command that looks at the lake calls it.
"""

import html
import re
from collections.abc import Sequence

import polars as pl

from ..storage.tables import SUBJECTS

# With its own style, since the page may be from an older release.
BANNER = """<aside id="notice" role="alert" style="border: 3px solid #b3261e; background: #fdecea; color: #1b2530; \
padding: 0.2rem 1rem; overflow-wrap: anywhere">\
<p><strong>Do not act on this page: it is out of date.</strong> {why}</p>{items}</aside>
"""
PLACE = re.compile(rb'<body>\r?\n(<aside id="notice".*?</aside>\r?\n)?', re.DOTALL)
CHANGE = re.compile(r"[a-z_, ]+ changed")
"""Other reasons may name a cell or an image, or quote a row of a survey."""
SUBJECT_NAMES = {"detection": "Objects", "objects": "Poverty", "lake": "Imagery"}
SUBJECT_OF = {
    table.name: SUBJECT_NAMES.get(subject, subject.capitalize())
    for subject, tables in SUBJECTS.items()
    for table in tables
}
OWN_TABLES = ["report", "report_maps"]


def banner_for(states: pl.DataFrame, is_new_page: bool = False) -> str:
    """From the rows of `partitions`. Empty if all is well."""
    late = states.filter(pl.col("state") != "fresh")
    results = late.filter(~pl.col("table_name").is_in(OWN_TABLES))
    if results.is_empty():
        return "" if is_new_page or late.is_empty() else banner("The lake has changed since it was made.")
    results = results.with_columns(subject=pl.col("table_name").replace_strict(SUBJECT_OF))
    items = [_in_words(str(subject), own) for (subject,), own in results.group_by("subject", maintain_order=True)]
    return banner("Some of its results are stale, missing or failed.", items)


def banner(why: str, items: Sequence[str] = ()) -> str:
    why += " Ask for the study to be run again; <code>earthtally status</code> gives the causes."
    listed = "".join(f"<li>{html.escape(item)}</li>" for item in items)
    return BANNER.format(why=why, items=f"<ul>{listed}</ul>" if listed else "")


def with_banner(page: bytes, notice: str) -> bytes:
    return PLACE.sub(lambda _: b"<body>\n" + notice.encode(), page, count=1)


def _in_words(subject: str, late: pl.DataFrame) -> str:
    states, said = set(late["state"]), []
    if "failed" in states:
        said.append("a step failed")
    if "stale" in states:
        changes = [reason for reason in late.filter(state="stale")["reason"] if CHANGE.fullmatch(reason or "")]
        said.append(f"results are stale ({changes[0]})" if changes else "results are stale")
    if "missing" in states:
        said.append("results are not made yet")
    if "orphaned" in states:
        said.append("results have left the study")
    return f"{subject}: {'; '.join(said)}."
