import ast
import re
import runpy
from importlib.util import resolve_name
from pathlib import Path

import dagster as dg
import pytest
from support import REPOSITORY, query, write_study

from earthtally.study.file import load_study

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
ARCHITECTURE = (REPOSITORY / "docs/architecture.md").read_text(encoding="utf-8")
MAY_IMPORT = {
    folder: set(re.findall(r"`(\w+)`", allowed))
    for folder, allowed in re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", ARCHITECTURE.partition("\n## ")[0], re.MULTILINE)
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
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
            text = (page.parent / (target or page.name)).read_bytes().decode(errors="ignore").lower()
            headings = [re.sub(r"[^\w-]", "", each.replace(" ", "-")) for each in re.findall(r"(?m)^#+ (.*)", text)]
            assert heading in ["", *headings], (page.name, target, heading)


def forbidden_imports(text, place):
    """What a module at some place in the package imports against the architecture's table, however it is spelled."""
    package, folder, names = ".".join(["earthtally", *place.parent.parts]), place.parts[0], []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    ours = {name.split(".")[1] for name in names if name.startswith("earthtally.")}
    has_dagster = folder != "dagster_project" and any(name.split(".")[0] == "dagster" for name in names)
    return ours - MAY_IMPORT[folder] - {folder} | ({"dagster"} if has_dagster else set())


def test_folders_import_only_what_the_architecture_allows():
    folders = {file.parent.name for file in REPOSITORY.glob("*/__init__.py")}
    assert folders == set(MAY_IMPORT)
    for file in (file for folder in folders for file in (REPOSITORY / folder).rglob("*.py")):
        assert not forbidden_imports(file.read_text(encoding="utf-8"), file.relative_to(REPOSITORY)), file


@pytest.mark.parametrize(
    "line",
    [
        "from ...storage.lake import Lake",
        "from ... import storage",
        "import earthtally.storage.lake",
        "from earthtally import storage",
        "def f():\n    from dagster import asset",
        "import dagster._core as core",
    ],
)
def test_the_test_of_imports_fails_when_it_should(line):
    assert forbidden_imports(line, Path("models/poverty/new.py"))


def test_the_docs_own_asset_and_view_run(demo_copy, monkeypatch):
    monkeypatch.chdir(demo_copy)
    section = ARCHITECTURE.partition("## Building on it")[2].partition("\n## ")[0]
    toml, sql, python = (
        re.search(rf"```{kind}\n(.*?)```", section, re.DOTALL)[1] for kind in ("toml", "sql", "python")
    )
    with Path("earthtally.toml").open("a") as study:
        study.write(toml)
    Path("views").mkdir()
    Path("views/poorest.sql").write_text(sql)
    Path("team.py").write_text(python)
    definitions = runpy.run_path("team.py")["defs"]
    job = definitions.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(asset_selection=[dg.AssetKey("visit_list")])
    expected = query(demo_copy, f"SELECT cluster_id FROM ({sql})")["cluster_id"].to_list()
    assert sorted(result.output_for_node("visit_list")["cluster_id"]) == sorted(expected) and len(expected) == 10
