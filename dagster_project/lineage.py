"""The nodes that no run makes: the study file, the user's files, and the views that are queries over tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import dagster as dg

from ..assets.common import StudyPlan
from ..assets.registry import GROUPS, READERS
from ..core.errors import without_secrets
from ..core.paths import Paths
from ..planner.steps import Step, safe_name
from ..storage.derived_views import in_order, reads
from ..storage.own_views import read_own_views
from ..study.file import walk
from ..study.imagery import Stac
from .io_manager import io_manager_key
from .lakehouse import Lakehouse

STUDY_FILE = "study_file"
LOADED_CHECK = "is_loaded"
GROUP_OF = {step: group for group, steps in GROUPS.items() for step in steps}


@dataclass(frozen=True)
class InputFiles:
    spec: dg.AssetSpec
    readers: list[Step[Any]]


def input_files(lakehouse: Lakehouse, plan: StudyPlan) -> list[InputFiles]:
    """One for each key of the study that names files."""
    patterns: dict[str, list[str]] = {}
    for key, _, value in walk(plan.study):
        if isinstance(value, Paths):
            patterns.setdefault(key, []).extend(value.patterns)
        elif isinstance(value, Stac):
            patterns[key] = [f"{value.collection} at {without_secrets(value.url)}"]
    found = []
    for key, files in patterns.items():
        readers = next((steps for pattern, steps in READERS.items() if fnmatchcase(key, pattern)), None)
        if readers:
            spec = dg.AssetSpec(
                lakehouse.key("files", safe_name(key.replace(".", "-"))),
                description=_as_text(plan.shareable(", ".join(files))),
                group_name=lakehouse.name(GROUP_OF[readers[0]]),
                kinds={"file"},
            )
            found.append(InputFiles(spec, readers))
    return found


def study_file_assets(lakehouse: Lakehouse, plan: StudyPlan) -> tuple[dg.AssetSpec, dg.AssetChecksDefinition]:
    """The file, and a check that fails while it is broken or differs from what the definitions hold."""
    key, description = lakehouse.key(STUDY_FILE), _as_text(plan.study.file.name)

    @dg.asset_check(asset=key, name=LOADED_CHECK)
    def is_loaded() -> dg.AssetCheckResult:
        lakehouse.plan()
        return dg.AssetCheckResult(passed=True)

    return dg.AssetSpec(key, description=description, group_name=lakehouse.name("study"), kinds={"file"}), is_loaded


def view_specs(lakehouse: Lakehouse, plan: StudyPlan) -> Iterator[dg.AssetSpec]:
    """Our views whose tables this study makes, and all of the analyst's."""
    groups = {table.name: GROUP_OF[step] for step in plan.steps for table in step.tables}
    keys = {name: lakehouse.key(name) for name in groups}
    for view in in_order(read_own_views(plan.lake)):
        known = [name for name in reads(view.query) if name in keys]
        if view.name and (view.file or len(known) == len(reads(view.query))):
            name = view.name.lower()
            groups[name] = "own_views" if view.file else groups[known[0]]
            keys[name] = lakehouse.key(view.name if re.fullmatch(r"\w+", view.name, re.ASCII) else safe_name(view.name))
            yield dg.AssetSpec(
                keys[name],
                description=_as_text(view.description) if view.file else view.description,
                deps=[keys[read] for read in known],
                group_name=lakehouse.name(groups[name]),
                kinds={"duckdb"},
            ).with_io_manager_key(io_manager_key(lakehouse))


def _as_text(text: str) -> str:
    """Descriptions are Markdown."""
    return re.sub(r"([][\\`*_<>#!])", r"\\\1", text)
