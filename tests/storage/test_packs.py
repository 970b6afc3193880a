"""The views of cells read packs, which must always show what the cells' own files hold."""

import shutil
import sys
import threading
import time

import duckdb
import polars as pl
import pytest
from support import query

from earthtally.core import files
from earthtally.storage.catalog import refresh_catalog
from earthtally.storage.lake import Lake
from earthtally.storage.packs import pack
from earthtally.storage.tables.detection import COVERAGE, DETECTIONS

WEST, ALSO_WEST, EAST = "120000000000", "120000003333", "120000010000"


def write_cell(lake, cell, objects):
    names = {"imagery": "i", "detector": "d", "cell": cell}
    blank = dict.fromkeys(set(DETECTIONS.schema.names + COVERAGE.schema.names) - set(names))
    rows = {
        DETECTIONS: DETECTIONS.conform(pl.DataFrame([blank] * objects), **names),
        COVERAGE: COVERAGE.conform(pl.DataFrame([blank]), **names),
    }
    lake.write(rows, f"i.d.{cell}", {"objects": str(objects)})


def counts(lake):
    sql = "SELECT cell, count(detections.cell) FROM coverage FULL JOIN detections USING (cell) GROUP BY ALL"
    return dict(query(lake.root.parent, sql).rows())


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path / "lake").create()
    for cell, objects in ((WEST, 2), (ALSO_WEST, 0), (EAST, 5)):
        write_cell(lake, cell, objects)
    pack(lake)
    return lake


def test_only_the_region_of_a_changed_cell_is_packed_again(lake):
    packs = {path: path.stat().st_mtime_ns for path in lake.cache.glob("packs/detections/i.d.*")}
    write_cell(lake, ALSO_WEST, 7)
    pack(lake)
    assert sorted(path.stat().st_mtime_ns == time for path, time in packs.items()) == [False, True]
    assert counts(lake) == {WEST: 2, ALSO_WEST: 7, EAST: 5}


def test_a_reader_sees_the_last_packs_during_a_run_and_finishes_those_of_a_killed_one(lake):
    with lake.writing():
        write_cell(lake, WEST, 3)
        lake.set_aside([DETECTIONS, COVERAGE], f"i.d.{EAST}")
        assert counts(lake) == {WEST: 2, ALSO_WEST: 0, EAST: 5}
    assert counts(lake) == {WEST: 3, ALSO_WEST: 0}
    assert lake.restore([DETECTIONS, COVERAGE], f"i.d.{EAST}", {"objects": "5"})
    assert counts(lake) == {WEST: 3, ALSO_WEST: 0, EAST: 5}


def harm(path, how):
    whole = path.read_bytes()
    if how == "deleted":
        path.unlink()
    else:
        path.write_bytes(whole[:200] if how == "truncated" else whole[:40] + bytes(30) + whole[70:])


@pytest.mark.parametrize("how", ["deleted", "truncated", "zeroed"])
def test_no_harm_to_a_file_in_the_cache_or_to_a_cells_changes_a_count(lake, how):
    files = [*lake.cache.glob("packs/*/*"), *lake.cache.glob("checked/*"), lake.path(DETECTIONS, f"i.d.{EAST}")]
    for path in [*files, lake.path(COVERAGE, f"i.d.{WEST}")]:
        harm(path, how)
        assert counts(lake) == {WEST: 2, ALSO_WEST: 0, EAST: 5}, path
    write_cell(lake, ALSO_WEST, 7)
    assert counts(lake) == {WEST: 2, ALSO_WEST: 7, EAST: 5}


@pytest.mark.parametrize("regions", [1, 2])
def test_another_client_gets_an_error_and_not_a_smaller_count_from_a_lost_pack(lake, regions):
    refresh_catalog(lake)
    for path in sorted(lake.cache.glob("packs/detections/i.d.*"))[:regions]:
        path.unlink()
    with duckdb.connect(lake.catalog, read_only=True) as client:
        for sql in ("FROM detections", "SELECT count(*) FROM detections WHERE lon > 0", "FROM detections LIMIT 1"):
            with pytest.raises(duckdb.Error, match=r"packs/detections/i\.d\.12000000\.pack is missing"):
                client.sql(sql).fetchall()


def test_a_cell_that_is_lost_with_its_pack_fails_the_views_by_name(lake):
    harm(lake.path(DETECTIONS, f"i.d.{EAST}"), "zeroed")
    shutil.rmtree(lake.cache)
    with pytest.raises(duckdb.Error, match=f"tables/detections/i.d.{EAST}.parquet is damaged"):
        counts(lake)
    write_cell(lake, EAST, 5)
    assert counts(lake) == {WEST: 2, ALSO_WEST: 0, EAST: 5}


def test_cells_deleted_by_hand_leave_the_views(lake):
    for path in lake.root.glob("tables/*/i.d.*"):
        if ALSO_WEST not in path.name:
            path.unlink()
    assert counts(lake) == {ALSO_WEST: 0}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file leases")
def test_a_file_is_not_replaced_between_a_readers_two_openings_unless_it_is_held_for_good(tmp_path, monkeypatch):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("1")
    new.write_text("2")
    writer = threading.Thread(target=files.replace_when_unread, args=(new, old))
    with old.open():
        writer.start()
        time.sleep(0.2)
        assert old.read_text() == "1"
    writer.join()
    assert old.read_text() == "2"

    monkeypatch.setattr(files, "READER_PATIENCE_S", 0.05)
    new.write_text("3")
    with old.open():
        files.replace_when_unread(new, old)
    assert old.read_text() == "3"
