"""The views of cells read packs, which must always show what the cells' own files hold."""

import shutil
import sys
import threading
import time

import polars as pl
import pytest
from support import query

from earthtally.core import files
from earthtally.core.errors import EarthtallyError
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


def test_a_deleted_cache_is_made_again_without_a_cell_that_is_half_written(lake):
    lake.path(DETECTIONS, f"i.d.{EAST}").write_bytes(b"torn")
    lake.path(COVERAGE, f"i.d.{WEST}").unlink()
    shutil.rmtree(lake.cache)
    assert counts(lake) == {ALSO_WEST: 0}


def test_cells_deleted_by_hand_leave_the_views(lake):
    for path in lake.root.glob("tables/*/i.d.*"):
        if ALSO_WEST not in path.name:
            path.unlink()
    assert counts(lake) == {ALSO_WEST: 0}


def test_a_pack_that_cannot_be_written_stops_a_run_but_no_reader(lake):
    write_cell(lake, WEST, 3)
    damaged = lake.path(DETECTIONS, f"i.d.{WEST}")
    damaged.write_bytes(b"PAR1" + bytes(200) + damaged.read_bytes()[204:])
    with pytest.raises(EarthtallyError, match="cannot be packed"):
        pack(lake)
    assert counts(lake) == {WEST: 2, ALSO_WEST: 0, EAST: 5}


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
