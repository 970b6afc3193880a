"""A step reaches only what it declared, and whatever it reads is in its fingerprint."""

import datetime
import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from support import all_rows, build, column_study, edit, hamlet_study, plan_of, states, write_study

from earthtally.assets.poverty.cluster_features import cluster_features
from earthtally.assets.registry import STEPS
from earthtally.core.errors import EarthtallyError, UnreadableSceneError
from earthtally.core.remote.servers import Servers
from earthtally.core.sidecars import Parts
from earthtally.planner.hashes import FileHashes
from earthtally.planner.steps import step
from earthtally.sources import scene_index
from earthtally.storage.stamps import digest_of_rows


def test_an_undeclared_key_or_argument_is_out_of_reach(tmp_path):
    build(study := column_study(tmp_path, extra='models = "linear"\npoverty_line = 2'))
    survey = plan_of(study).arguments(cluster_features, "s")["survey"]
    assert survey.box_km == 10
    with pytest.raises(AttributeError):
        _ = survey.poverty_line
    with pytest.raises(TypeError, match="where its argument plan comes from"):
        step(over=cluster_features.over)(lambda plan: None)


def test_each_step_is_listed_after_those_that_it_reads():
    made = set()
    for each in STEPS:
        assert {upstream.table for upstream in (*each.reads, *each.after)} <= made, each.name
        made.update(each.tables)


def test_the_same_patches_at_another_resolution_need_another_network(demo_copy):
    before = plan_of(demo_copy)
    model = before.study.destruction
    edit(demo_copy / "earthtally.toml", f"patch_px = {model.patch_px}", f"patch_px = {model.patch_px // 2}")
    text = (demo_copy / "earthtally.toml").read_text().rpartition("[destruction]")
    rest = "\n".join(line for line in text[2].splitlines() if not line.startswith("pixel_m"))
    write_study(demo_copy, f"{text[0]}[destruction]\npixel_m = {2 * model.pixel_m}\n{rest}\n")
    build(demo_copy, skip=[each.name for each in STEPS if each.name != "patches"])
    assert "pixel_m" in states(demo_copy, "patch_networks")["study"].reason


def test_the_digest_of_rows_follows_their_values_alone():
    by_hand = b"\x80" + (2).to_bytes(8, "little") + (7).to_bytes(8, "little")
    assert digest_of_rows([pa.table({"n": [7, None]})]) == hashlib.sha256(by_hand).hexdigest()[:20]
    rows = pa.table(
        {
            "text": ["a", None, "bc", ""],
            "list": [["a"], [], None, ["b", None]],
            "flag": [True, None, False, True],
            "date": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
        }
    )
    assert digest_of_rows([pa.concat_tables([rows[:1], rows[1:1], rows[1:]])]) == digest_of_rows([rows])
    others = [["ab", None, "c", ""], ["a", "", "bc", None], [None, "a", "bc", ""]]
    tables = [rows, *(rows.set_column(0, "text", pa.array(other)) for other in others)]
    assert len({digest_of_rows([table]) for table in tables}) == 4


def test_a_scene_that_failed_to_open_once_is_tried_again(tmp_path, weights, monkeypatch):
    study = hamlet_study(tmp_path / "study", weights)
    build(clean := shutil.copytree(study, tmp_path / "clean"))
    describe = scene_index.describe_scene

    def hiccup(paths, delivery, *others):
        if delivery.name == "imagery/1.tif":
            raise UnreadableSceneError(delivery.name, "Input/output error")
        return describe(paths, delivery, *others)

    with monkeypatch.context() as patched:
        patched.setattr(scene_index, "describe_scene", hiccup)
        build(study, ok=False)
        assert states(study, "scenes")["imagery.land"].state == "fresh"
    assert states(study, "scenes")["imagery.land"].reason == "imagery/1.tif can be read now"
    build(study)
    assert all_rows(study) == all_rows(clean)


def vrt(file, source):
    file.write_text(f"<VRTDataset><SourceFilename>{source}</SourceFilename></VRTDataset>")


def test_a_vrt_changes_with_its_source_on_a_server_or_in_an_archive(tmp_path):
    def hashed():
        return FileHashes(tmp_path, Servers(), tmp_path / "cache.json", lambda: None).of("a.vrt")

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        vrt(tmp_path / "a.vrt", f"/vsicurl/http://127.0.0.1:{server.server_port}/b.tif?secret=1")
        (tmp_path / "b.tif").write_text("old")
        before = hashed()
        assert hashed() == before
        (tmp_path / "b.tif").write_text("newer")
        assert hashed() != before
        (tmp_path / "b.tif").unlink()
        with pytest.raises(EarthtallyError, match=r"b\.tif cannot be reached"):
            hashed()
        server.shutdown()
    (tmp_path / "c.zip").touch()
    vrt(tmp_path / "a.vrt", "/vsizip/c.zip/b.tif")
    assert Parts(tmp_path).of("a.vrt") == ["a.vrt", "c.zip"]
