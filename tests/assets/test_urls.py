"""Inputs on servers, which may be slow, failing or cut off."""

import json
import logging
import shutil
import subprocess
import sys

import boto3
import geopandas as gpd
import numpy as np
import polars as pl
import pytest
import rasterio
import shapely
from footprints import EAST, NORTH, UTM, villages, write_google, write_overture
from support import build, edit, plan_of, query, states, write_study

from earthtally import open_study
from earthtally.core.errors import EarthtallyError
from earthtally.core.remote.servers import Servers
from earthtally.planner import plan as planning

BUILDINGS, SURVEY = villages()
SECRET = "sig=S3CR3T%2Fx&se=2030"


def write_inputs(folder):
    SURVEY.write_csv(folder / "survey.csv")
    write_google(BUILDINGS, folder / "b.csv.gz")
    abroad = BUILDINGS.set_geometry(BUILDINGS.translate(300_000))
    write_overture(gpd.pd.concat([BUILDINGS, *[abroad] * 6]), folder / "o.parquet", len(BUILDINGS))
    area = shapely.box(EAST, NORTH, EAST + 15_000, NORTH + 15_000)
    gpd.GeoDataFrame({"name": ["all"]}, geometry=[area], crs=UTM).to_file(folder / "area.shp")
    values = np.random.default_rng(0).integers(0, 1000, (1, 2048, 2048)).astype(np.float32)
    profile = {"width": 2048, "height": 2048, "count": 1, "dtype": "float32", "crs": UTM}
    transform = rasterio.Affine(200, 0, EAST - 20_000, 0, -200, NORTH + 40_000)
    with rasterio.open(folder / "cog.tif", "w", transform=transform, tiled=True, **profile) as raster:
        raster.write(values)
    with rasterio.open(
        folder / "strips.tif", "w", transform=transform, **profile | {"width": 256, "height": 256}
    ) as raster:
        raster.write(values[:, :256, :256])


def study_text(place, query=""):
    def at(name):
        return json.dumps(f"{place}/{name}{query}")

    return f"""
        [surveys.s]
        table = {at("survey.csv")}
        id = "id"
        target = "cons"
        box_km = 2
        models = "ridge"
        rasters = {{ cog = {at("cog.tif")}, strips = {at("strips.tif")} }}
        objects = {{ google = {at("b.csv.gz")}, overture = {{ file = {at("o.parquet")}, area = {at("area.shp")} }} }}
    """


def features(study):
    return query(study, "FROM cluster_features ORDER BY ALL")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    write_inputs(folder)
    build(write_study(folder, study_text(".")))
    return folder


@pytest.fixture
def study(server, local, tmp_path):
    shutil.copytree(local, server.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("lake"))
    server.set(token=SECRET)
    return write_study(tmp_path / "study", study_text(server.url, f"?{SECRET}"))


def assert_no_secret(study, text=""):
    assert "S3CR3T" not in text
    assert not [file for file in (study / "lake").rglob("*") if file.is_file() and b"S3CR3T" in file.read_bytes()]
    assert "S3CR3T" not in str(
        [query(study, f"FROM {view}").rows() for view in ("partitions", "object_sets", "scenes")]
    )


def test_urls_give_what_files_do_and_the_lake_answers_offline(server, study, local, caplog):
    caplog.set_level(logging.INFO, "earthtally")
    open_study(study).run()
    assert features(study).equals(features(local))
    size = {file.name: file.stat().st_size for file in server.folder.iterdir()}
    assert size["b.csv.gz"] <= server.sent("b.csv.gz") < 1.1 * size["b.csv.gz"]
    assert server.sent("cog.tif") < 0.5 * size["cog.tif"] and server.sent("o.parquet") < 0.3 * size["o.parquet"]

    server.set(token="sig=renewed")
    edit(study / "earthtally.toml", SECRET, "sig=renewed")
    open_study(study).run()
    assert server.sent() < 100
    server.stop()
    edit(study / "earthtally.toml", "sig=renewed", SECRET)
    open_study(study).run()
    assert set(open_study(study).status()["state"]) == {"fresh"} and "does not answer" in caplog.text
    assert_no_secret(study, caplog.text)


def test_an_outage_fails_by_name_deletes_nothing_and_is_tried_again_later(server, study, local, monkeypatch):
    build(study)
    write_google(BUILDINGS.head(3000), server.folder / "b.csv.gz")
    server.set(token=SECRET, only="b.csv.gz", cut_after=0)
    for _ in range(3):
        errors = [str(outcome.error) for outcome in build(study, ok=False).values() if outcome.error]
    assert f"{server.url}/b.csv.gz cannot be reached" in errors[0] and features(study).equals(features(local))
    assert_no_secret(study, str(errors))

    def is_tried():
        return any(status.is_worth_trying for status in states(study, "mapped_objects").values())

    assert not is_tried()
    later = planning.time.time() + 4000
    with monkeypatch.context() as patch:
        patch.setattr(planning, "time", type("Clock", (), {"time": lambda: later}))
        assert is_tried()
    server.set(token=SECRET)
    build(study)
    assert features(study).filter(feature_set="google", feature="count")["value"].sum() == 3000


@pytest.mark.parametrize(
    "fault",
    [{"status": 429, "times": 3}, {"status": 503, "times": 2}, {"no_ranges": 1}, {"no_head": 1}, {"delay": 0.02}],
)
def test_a_server_that_is_busy_slow_or_sends_only_whole_files(server, study, local, fault):
    server.set(token=SECRET, **fault)
    build(study)
    assert features(study).equals(features(local))


def test_a_raster_that_breaks_off_is_never_read_as_gaps(server, study, caplog):
    caplog.set_level(logging.INFO)
    server.set(token=SECRET, only="cog.tif", breaks_at=100_000)
    with pytest.raises(EarthtallyError, match=r"cog\.tif cannot be read: its server") as raised:
        build(study)
    assert_no_secret(study, str(raised.value) + caplog.text)


def test_a_download_resumes_within_a_run_and_between_runs(server):
    content = np.random.default_rng(0).bytes(1_000_000)
    for name in "ab":
        (server.folder / name).write_bytes(content)
    server.set(cut_after=70_000)
    assert Servers().copy_of(f"{server.url}/a").read_bytes() == content and server.sent() < 1_000_010
    server.set(breaks_at=600_000)
    with pytest.raises(EarthtallyError, match="keeps breaking off"):
        Servers().copy_of(f"{server.url}/b")
    server.set()
    assert Servers().copy_of(f"{server.url}/b").read_bytes() == content and server.sent() < 400_010


def test_a_file_that_was_never_there_and_addresses_that_differ_only_in_their_queries(server, study):
    edit(study / "earthtally.toml", "survey.csv", "lost.csv")
    with pytest.raises(EarthtallyError, match=r"lost\.csv cannot be reached: its server answers 404") as raised:
        open_study(study).run()
    assert_no_secret(study, str(raised.value))
    servers = Servers()
    names = [servers.name(f"https://me:pw@example.org/get.csv?id={number}") for number in (1, 2, 1)]
    assert names == ["https://example.org/get.csv", "https://example.org~2/get.csv", "https://example.org/get.csv"]
    assert servers.address(names[1]).endswith("id=2")


def test_a_tick_does_not_ask_again_so_soon(server, study):
    build(study)
    server.set(token=SECRET)
    assert list(plan_of(study, is_tick=True).statuses()) and not server.requests()


def test_a_study_with_no_url_makes_no_connection(local, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it connected"))
    study = shutil.copytree(local, tmp_path / "copy", ignore=shutil.ignore_patterns("lake"))
    build(study)
    assert features(study).equals(features(local))


@pytest.fixture
def bucket(server, monkeypatch):
    """moto's S3, in a process of its own for the same reason as the web server."""

    code = "from moto.server import ThreadedMotoServer as S; s = S('127.0.0.1', 0, False); s.start();"
    code += "print(s.get_host_and_port()[1], flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        settings = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "S3CR3T", "EC2_METADATA_DISABLED": "true"}
        settings |= {"ENDPOINT_URL": f"http://127.0.0.1:{process.stdout.readline().strip()}", "REGION": "us-east-1"}
        for name, value in settings.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        client = boto3.client("s3", region_name="us-east-1")
        client.create_bucket(Bucket="open")
        yield client, process
        process.kill()


def test_a_bucket_with_a_glob(bucket, local, tmp_path, monkeypatch):
    monkeypatch.setattr("earthtally.core.remote.buckets.RETRIES", 1)
    client, process = bucket
    for file in filter(lambda file: file.is_file(), local.iterdir()):
        client.upload_file(file, "open", f"theme=a/{file.name}")
    study = write_study(tmp_path / "study", study_text("s3://open/theme=a").replace("b.csv.gz", "*.gz"))
    build(study)
    assert features(study).equals(features(local))
    assert not {"cog.tif", "o.parquet"} & {file.name for file in (tmp_path / "cache").rglob("*")}

    SURVEY.with_columns(pl.col("cons") + 1).write_csv(tmp_path / "new.csv")
    client.upload_file(tmp_path / "new.csv", "open", "theme=a/survey.csv")
    assert ("surveyed_clusters", "s") in build(study)
    process.kill()
    assert not build(study).keys() and query(study, "SELECT count(*) FROM survey_objects").item() == 2 * len(BUILDINGS)
    assert_no_secret(study)
