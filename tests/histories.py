"""Random lives of a lake, with edits, runs, kills and damage.

Each must end in a clean run's rows, and never show a wrong count on the way.
"""

import os
import random
import shutil
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from unittest import mock

import duckdb
import polars as pl
from support import build, hamlet_study, plan_of, write_hamlets, write_study

from earthtally import connect
from earthtally.cli.prune import prune_lake
from earthtally.core.errors import EarthtallyError
from earthtally.planner.runner import publish

PLACES = (0, 1, 9, 10)  # In two regions. The last may be taken away.
STEPS = 10
VIEWS = ("scenes", "detectors", "detections", "coverage", "clusters", "cluster_features", "loocv_predictions")
COUNTS = "SELECT cell, count(*), round(sum(score), 3) FROM detections GROUP BY cell"


class Killed(BaseException):
    pass


@contextmanager
def killed_after(changes):
    """Only so many renames and deletions happen. After that none does, not even in a `finally`, as after SIGKILL."""
    left = [changes]

    def mortal(real):
        def call(path, *others, **options):
            if f"{os.sep}lake{os.sep}" in str(path) and f"{os.sep}locks{os.sep}" not in str(path):
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
            return real(path, *others, **options)

        return call

    with mock.patch("os.replace", mortal(os.replace)), mock.patch("os.unlink", mortal(os.unlink)), suppress(Killed):
        yield


def rows_of(database):
    return {view: database.sql(f"FROM {view} ORDER BY ALL").fetchall() for view in VIEWS}


class World:
    """Every version of the study's files, and the clean results of each."""

    def __init__(self, folder, weights):
        from earthtally.models.detection import checkpoints

        self.folder, self._clean = folder, {}
        self.text = (hamlet_study(folder / "parts", weights, 1) / "earthtally.toml").read_text()
        for version in (0, 1):
            rows = [row for place in PLACES for row in write_hamlets(folder / f"parts/{version}", place, version)]
            pl.DataFrame(rows).write_csv(folder / f"parts/{version}/survey.csv")
            model = checkpoints.load_safely(weights)
            model.model[-1].cv3[0][-1].bias.data += 0.25 * version
            checkpoints.save(model, folder / f"parts/{version}/weights.pt", model.parent_classes)
        self.true_counts = {}
        for scenes, model in product((0, 1), repeat=2):
            state = self.first_state() | {f"imagery/{place}.tif": scenes for place in PLACES} | {"weights.pt": model}
            self.clean(state)
            database = connect(folder / "clean/lake")
            name = database.sql("SELECT weights FROM detectors").fetchall()[0][0]
            self.true_counts.setdefault(name, set()).update(database.sql(COUNTS).fetchall())

    def first_state(self):
        return dict.fromkeys([*(f"imagery/{place}.tif" for place in PLACES), "weights.pt", "survey.csv", "name"], 0)

    def lay_out(self, study, state, names):
        for name in names:
            if name == "name":
                write_study(study, self.text.replace("hamlets", "renamed") if state[name] else self.text)
            elif state[name] is None:
                (study / name).unlink(missing_ok=True)
            else:
                (study / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.folder / f"parts/{state[name]}/{name}", study / name)

    def clean(self, state):
        if (key := tuple(state.values())) not in self._clean:
            shutil.rmtree(study := self.folder / "clean", ignore_errors=True)
            self.lay_out(study, state, state)
            build(study)
            self._clean[key] = rows_of(connect(study / "lake"))
        return self._clean[key]


class History:
    def __init__(self, world, folder, seed):
        self.world, self.chance, self.study = world, random.Random(seed), folder / "0"
        self.state, self.events, self.shown = world.first_state(), [], None
        self.is_catalog_current = False
        world.lay_out(self.study, self.state, self.state)

    def live(self):
        """Returns what happened. Raises if a count was ever wrong, or if the end is not a clean run's."""
        acts = [self.edit] * 3 + [self.damage] * 4 + [self.kill] * 2 + [self.run, self.litter, self.move, self.prune]
        for act in [self.run, *self.chance.choices(acts, k=STEPS), self.run]:
            self.events.append(f"{act.__name__} {act() or ''}")
            self.check(may_change=act not in (self.damage, self.litter, self.move))
        assert all(
            status.state == "fresh" for step, _, status in plan_of(self.study).statuses() if step.name == "detections"
        )
        assert rows_of(connect(self.lake)) == self.world.clean(self.state), self.events
        with duckdb.connect(self.lake / "lake.duckdb", read_only=True) as client:
            assert rows_of(client) == self.world.clean(self.state), self.events
        return self.events

    @property
    def lake(self):
        return self.study / "lake"

    def edit(self):
        name = self.chance.choice(list(self.state))
        versions = [0, 1, None] if name == f"imagery/{PLACES[-1]}.tif" else [0, 1]
        self.state[name] = self.chance.choice([version for version in versions if version != self.state[name]])
        self.world.lay_out(self.study, self.state, [name])
        return name

    def run(self):
        build(self.study)
        publish(plan_of(self.study))

    def kill(self):
        name = self.edit()
        with killed_after(changes := self.chance.randrange(60)):
            self.run()
        return f"{changes} changes after editing {name}"

    def prune(self):
        with mock.patch("builtins.print"):
            prune_lake(plan_of(self.study), lambda: True)

    def move(self):
        moved = self.study.with_name(str(len(self.events)))
        self.study = Path((shutil.copytree if self.chance.random() < 0.5 else shutil.move)(self.study, moved))

    def some_file(self):
        """The cells and their packs are few among the files, and matter most."""
        patterns = ["tables/detections/l*", "tables/coverage/l*", "cache/packs/*/*", "tables/*/*", "*", "*/*", "*/*/*"]
        files = [path for path in sorted(self.lake.glob(self.chance.choice(patterns))) if path.name[0] != "."]
        return self.chance.choice(files or [self.lake / "lake.json"])

    def damage(self):
        path, how = self.some_file(), self.chance.choice(["delete", "empty", "truncate", "zero"])
        if path.is_dir() and path.name != "tables":
            shutil.rmtree(path)
        elif path.is_file() and how == "delete":
            path.unlink()
        elif path.is_file():
            whole = path.read_bytes()
            start = 0 if how == "empty" else self.chance.randrange(len(whole) + 1)
            zeros = min(self.chance.choice([8, 512, 4096]), len(whole) - start)
            path.chmod(0o644)
            path.write_bytes(whole[:start] + (bytes(zeros) + whole[start + zeros :] if how == "zero" else b""))
        return f"{how} {path.relative_to(self.lake)}"

    def litter(self):
        if (path := self.some_file()).is_file() and path.suffix in (".parquet", ".pack"):
            name = self.chance.choice(["._{}", "{} (1)", "{}-LAPTOP", "{}.sync-conflict-20270102"]).format(path.stem)
            path.with_stem(name).write_bytes(b"resource fork" if name[0] == "." else path.read_bytes())
            return f"{path.parent.name}/{name}"

    def check(self, may_change):
        """A query may fail. If it answers, each cell's count is a true one, and damage alone has changed none."""
        last = self.events[-1]
        # DuckDB on its own cannot tell zeroed bytes from data.
        is_beyond_a_client = last.startswith("damage zero cache/packs")
        with suppress(duckdb.Error), duckdb.connect(self.lake / "lake.duckdb", read_only=True) as client:
            seen = None if is_beyond_a_client or not self.is_catalog_current else set(client.sql(COUNTS).fetchall())
            assert seen is None or may_change or seen == self.shown or self.shown is None, self.events
        self.is_catalog_current = last.startswith("run") or (self.is_catalog_current and not is_beyond_a_client)

        try:
            database = connect(self.lake)
            counts = set(database.sql(COUNTS).fetchall())
            covered = database.sql("SELECT cell, weights FROM coverage").fetchall()
        except (duckdb.InvalidInputException, EarthtallyError) as error:
            assert "is damaged" in str(error) or "is missing" in str(error), self.events
            self.shown = None
            return
        assert sorted(cell for cell, _ in covered) == sorted(cell for cell, *_ in counts), self.events
        assert len(models := {weights for _, weights in covered}) <= 1, self.events
        assert all(counts <= self.world.true_counts[weights] for weights in models), self.events
        for cell, *_ in (self.shown or set()) - counts if not may_change else []:
            # A cell may leave the views only if its record of coverage is gone, and then it is not called fresh.
            assert not list(self.lake.glob(f"tables/coverage/*.{cell}.parquet")), self.events
        self.shown = counts
