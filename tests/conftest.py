import os
import re
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings
from servers import Server
from support import cli, query

from earthtally.core.remote import web
from earthtally.sources import raster_files

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The daemon's tests mostly wait. At the end of a run, nothing else would be left to use the cores meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_daemon.py")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the folder `served` on loopback. Downloads go to a folder of the test's own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(web, "BACKOFF_S", 0)
    monkeypatch.setattr(raster_files, "RETRY_DELAY_S", 0.01)
    web._session.cache_clear()
    with Server(tmp_path / "served") as running:
        yield running


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The synthetic study, run once by the real command, in a folder with an awkward name. Tests must not change it."""
    is_shared = "PYTEST_XDIST_WORKER" in os.environ
    folder = (
        tmp_path_factory.getbasetemp().parent if is_shared else tmp_path_factory.mktemp("demo")
    ) / "l'étude [1] démo"
    with FileLock(folder.parent / "demo.lock"):
        done = cli("demo", folder, cwd=folder.parent)
    assert "What the synthetic study shows" in done.stdout
    assert not re.search("Telemetry|Warning|INFO", done.stdout + done.stderr), done.stderr
    return folder


@pytest.fixture
def demo_copy(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "copy")


@pytest.fixture(scope="session")
def weights(demo, tmp_path_factory):
    """A small detector that finds the synthetic huts, houses and trucks at 0.5 m."""
    kept = demo / "lake" / query(demo, "SELECT weights FROM detectors").item()
    return shutil.copyfile(kept, tmp_path_factory.mktemp("weights") / "objects.pt")


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
