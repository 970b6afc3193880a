"""SQL as files: `views/` for analysts, `transforms/` for the joins that assets run, and `parts/` of both."""

import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class View:
    name: str
    description: str
    columns: dict[str, str]
    """Descriptions of the columns that the tables it reads do not already describe."""
    query: str
    file: str | None = None
    """Where it comes from, if it is the analyst's own."""
    fault: str | None = None
    """Why it cannot be made."""


def transform(name: str) -> str:
    return _read(FOLDER / "transforms" / f"{name}.sql")


def _read(file: Path) -> str:
    """`{name}` stands for one of `parts/`."""
    return re.sub(
        r"\{(\w+)\}", lambda part: _read(FOLDER / "parts" / f"{part[1]}.sql").strip(), file.read_text("utf-8")
    )


def views() -> list[View]:
    """A view's file opens with comments: its description, then a `column: description` line for each new column."""
    found = []
    for path in sorted(FOLDER.glob("views/*.sql")):
        query = _read(path)
        description, *columns = re.findall(r"^-- (.*)$", query, re.MULTILINE)
        found.append(View(path.stem, description, dict(line.split(": ", 1) for line in columns), query))
    return found


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
