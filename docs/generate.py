"""Writes the two reference pages from the declarations. Run it with `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from earthtally.sql import views
from earthtally.storage.tables import SUBJECTS
from earthtally.study.file import Study, section_within
from earthtally.study.section import Section

NOTE = "<!-- Made by `make docs` from the declarations in the code. -->"


def study_file() -> Iterator[str]:
    yield f"# The study file\n\n{NOTE}\n"
    yield (
        "A study is a TOML file, and every section is optional. Paths are relative to the file, and any may be a\n"
        "glob, a URL or a list. Column names and wildcards match in any letter case. An unknown key or column is an\n"
        "error that suggests the nearest one. [Input files](inputs.md) lists the formats and limits."
    )
    for name, field in Study.model_fields.items():
        section = section_within(field.annotation)
        assert section
        yield f"\n## `[{name}{'.NAME' * (get_origin(field.annotation) is dict)}]`\n\n{section.__doc__}\n"
        yield "| Key | Default | Meaning |\n|---|---|---|"
        yield from _keys(section)


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        default = "required" if field.is_required() else "" if field.default in (None, [], {}) else None
        choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
        meaning = f"{field.description} Choices: {choices}." if choices else field.description
        key = prefix + (field.alias or name)
        yield f"| `{key}` | {f'`{json.dumps(field.default)}`' if default is None else default} | {meaning} |"
        if inner := section_within(field.annotation):
            yield from _keys(inner, f"{key}.SET." if get_origin(field.annotation) is dict else f"{key}.")


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def data_dictionary() -> Iterator[str]:
    yield f"# Data dictionary\n\n{NOTE}\n"
    yield (
        "Each table has an asset and a view of the same name. Ids are text, coordinates are WGS 84, and a unit is in\n"
        "its column's name. What was not observed is NULL, never 0. Tables with a `geometry` are GeoParquet 1.1,\n"
        "and the files of all but `detections` and `coverage` repeat it as `geometry_wkb`, which their views read.\n"
        "Key columns are in bold."
    )
    for subject, tables in SUBJECTS.items():
        yield f"\n## {subject.capitalize()}"
        for table in tables:
            yield f"\n### `{table.name}`\n\n{table.description}\n\n| Column | Type | Meaning |\n|---|---|---|"
            for column in table.columns:
                name = f"**{column.name}**" if column in table.key else column.name
                yield f"| {name} | {column.sql_type} | {column.description} |"
    yield "\n## Derived views\n\nThese are computed when queried. Only the columns that their tables lack are listed."
    for view in views():
        yield f"\n### `{view.name}`\n\n{view.description}"
        if view.columns:
            yield "\n| Column | Meaning |\n|---|---|"
            yield from (f"| {name} | {meaning} |" for name, meaning in view.columns.items())
    yield "\n### `features_wide`\n\n`cluster_features` with a column for each feature. Features of other sets are NULL."
    yield "\n### `survey_wide`\n\n`survey_columns` with a column for each. Those of other surveys are NULL."


PAGES = {"study-file.md": "\n".join(study_file()) + "\n", "data-dictionary.md": "\n".join(data_dictionary()) + "\n"}

if __name__ == "__main__":
    for page, text in PAGES.items():
        Path(__file__).with_name(page).write_text(text, encoding="utf-8")
