import ast
import re
import runpy

import pytest
from support import REPOSITORY, query, write_study

from earthtally.sources.study import load_study

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
MAY_IMPORT = {
    "core": set(),
    "sql": set(),
    "models": {"core"},
    "sources": {"core"},
    "storage": {"core", "sql"},
    "reports": {"core", "storage"},
    "assets": {"core", "models", "sources", "storage", "reports"},
    "dagster_project": {"core", "sources", "storage", "reports", "assets"},
}


def blocks(language):
    pattern = rf"```{language}\n(.*?)```"
    return [block for page in PAGES for block in re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)]


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(REPOSITORY / "docs/generate.py"))["PAGES"].items():
        assert (REPOSITORY / "docs" / name).read_text(encoding="utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("sql", blocks("sql"), ids=lambda sql: re.search(r"FROM (\w+)|$", sql)[1])
def test_every_query_in_the_docs_answers_on_the_demo_lake(demo, sql):
    assert query(demo, sql).height > 0


def test_every_study_in_the_docs_is_valid(tmp_path):
    for text in blocks("toml"):
        assert load_study(write_study(tmp_path, text) / "earthtally.toml").model_fields_set


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_folders_import_only_what_the_architecture_allows(folder):
    for file in (REPOSITORY / folder).rglob("*.py"):
        depth = len(file.relative_to(REPOSITORY).parts)
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                assert node.module.split(".")[0] in MAY_IMPORT[folder] | {folder}, file
            if isinstance(node, ast.Import) and folder != "dagster_project":
                assert "dagster" not in [name.name for name in node.names], file
