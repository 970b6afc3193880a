"""Scanning speed and accuracy beside SAHI and the paper's recipe, with the same weights and the same pixels.

usage: detection.py STUDY LAKE TOWN COUNTRYSIDE [--scale]

The study's first detector, already trained in the lake, gives the weights and the test scenes. Every method is timed
from the file to Parquet with its model loaded and warm, on the scene's own pixels. What earthtally prepares once is
timed apart.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import rasterio
import shapely
import torch
from measure import EARTHTALLY, grid_in, process, study, timed

from earthtally import connect
from earthtally.assets.common import StudyPlan
from earthtally.assets.detection.detections import detections
from earthtally.assets.registry import open_plan
from earthtally.core.hardware import cores
from earthtally.models.detection.boxes import LOWEST_SCORE
from earthtally.models.detection.checkpoints import RawDetector
from earthtally.models.detection.metrics import BOUNDS, class_scores, mark_hits
from earthtally.models.detection.plots import Plot, find_and_match
from earthtally.models.devices import best_device
from earthtally.models.engines.choice import loaded
from earthtally.planner.runner import make
from earthtally.sources.labels import read_labels
from earthtally.sources.mosaic import Mosaic
from earthtally.storage.tables.detection import DETECTIONS

Peer = Callable[[np.ndarray, float], pl.DataFrame]
SCHEMA = dict.fromkeys([*BOUNDS, "score"], pl.Float64) | {"class_name": pl.String}


def sahi(weights: Path, batch: int) -> Peer:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", model_path=str(weights), device=str(best_device()))

    def find(rgb: np.ndarray, min_score: float) -> pl.DataFrame:
        model.confidence_threshold = min_score
        slices = {"slice_height": 640, "slice_width": 640, "batch_size": batch, "perform_standard_pred": False}
        found = get_sliced_prediction(rgb, model, verbose=0, **slices).object_prediction_list
        return pl.DataFrame([(*o.bbox.to_xyxy(), o.score.value, o.category.name) for o in found], SCHEMA, orient="row")

    return find


def paper_recipe(weights: Path) -> Peer:
    """Nine chips of 416 px for each tile of 1,000 px, with their boxes summed."""
    from ultralytics import YOLO

    model = YOLO(weights)

    def find(rgb: np.ndarray, min_score: float) -> pl.DataFrame:
        rows, padded = [], np.pad(rgb[..., ::-1], [(0, 1000), (0, 1000), (0, 0)], constant_values=114)
        for top, left in product(range(0, rgb.shape[0], 1000), range(0, rgb.shape[1], 1000)):
            spots = [(left + x, top + y) for x, y in product((0, 292, 584), repeat=2)]
            spots = [(x, y) for x, y in spots if x < rgb.shape[1] and y < rgb.shape[0]]
            results = model.predict([padded[y : y + 416, x : x + 416] for x, y in spots], imgsz=416, conf=min_score)
            for (x, y), result in zip(spots, results, strict=True):
                boxes = result.boxes.data.cpu().numpy() + np.array([x, y, x, y, 0, 0])
                rows += [(*box[:5], model.names[int(box[5])]) for box in boxes.tolist()]
        return pl.DataFrame(rows, SCHEMA, orient="row")

    return find


def read(scene: Path) -> np.ndarray:
    with rasterio.open(scene) as file:
        return np.ascontiguousarray(file.read([1, 2, 3]).transpose(1, 2, 0))


def peer_accuracy(find: Peer, plots: list[Plot], classes: list[str]) -> float:
    hits, objects = [], []
    for plot in plots:
        shapes, names = plot.objects()
        truth = pl.DataFrame(shapely.bounds(shapes), BOUNDS, orient="row").with_columns(class_name=pl.Series(names))
        hits.append(mark_hits(find(Mosaic([plot.labelled.scene]).read(plot.grid).rgb, LOWEST_SCORE), truth))
        objects += names
    return class_scores(pl.concat(hits), objects, classes, 0)["ap50"][-1]


def scan_again(plan: StudyPlan) -> StudyPlan:
    for key in plan.partitions(detections):
        plan.lake.path(DETECTIONS, key).unlink(missing_ok=True)
    shutil.rmtree(plan.lake.root / "aside", ignore_errors=True)
    for step in plan.steps[:4]:
        plan = plan.again()
        for outcome in make(step, list(plan.partitions(step)), plan):
            if outcome.error:
                raise outcome.error
    return plan


def repeated(scene: Path, width: int, height: int, file: Path) -> None:
    """A VRT of the scene side by side with itself."""
    with rasterio.open(scene) as raster:
        size = f'xSize="{raster.width}" ySize="{raster.height}"'
        spots = list(product(range(0, width, raster.width), range(0, height, raster.height)))
        head = f"<SRS>{raster.crs}</SRS><GeoTransform>{', '.join(map(str, raster.transform.to_gdal()))}</GeoTransform>"
    bands = [
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{scene}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
            for x, y in spots
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    ]
    file.write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{head}{"".join(bands)}</VRTDataset>')


class Race:
    """One scene, scanned in several ways by one trained detector."""

    def __init__(self, source: StudyPlan, scene: Path, folder: Path) -> None:
        detector = next(iter(source.study.detectors.values()))
        model = connect(source.lake.root).sql("FROM detectors").pl().filter(detector=detector.name).row(0, named=True)
        self.weights, self.min_score = source.lake.root / model["weights"], model["min_score"]
        self.classes, self.scene, self.folder, self.grid = model["class_names"], scene, folder, grid_in(scene)
        self.plots = [Plot.whole(each, detector.pixel_m) for each in read_labels(detector, detector.test).scenes]
        self.pixel_m = float(np.sqrt(np.prod(self.grid.pixel_size_m())))
        self.km2 = self.grid.width * self.grid.height * self.pixel_m**2 / 1e6
        print(f"{scene.name}: {self.grid.width * self.grid.height / 1e6:.1f} Mpx at {self.pixel_m:.3f} m")

        RawDetector(self.weights)  # Lets Ultralytics load the ResNet blocks safely.
        self.sahi_s = min(self.peer(f"SAHI, in batches of {batch}", sahi(self.weights, batch)) for batch in (1, 4))

    def peer(self, name: str, find: Peer) -> float:
        accuracy, file = peer_accuracy(find, self.plots, self.classes), self.folder / "peer.parquet"
        torch.set_num_threads(cores())  # Ultralytics leaves one core idle, which would flatter us.
        seconds, _ = timed(lambda: find(read(self.scene), self.min_score).write_parquet(file))
        print(f"  {name}: {seconds:.2f} s, {pl.read_parquet(file).height} objects, AP50 {accuracy:.3f}", flush=True)
        return seconds

    def study(self, files: object, keys: str = "") -> StudyPlan:
        detector = f'weights = "{self.weights}"\npixel_m = {self.pixel_m}\nmin_score = {self.min_score}'
        return study(
            self.folder / self.scene.stem, f'[detectors.d]\n{detector}\n[imagery.i]\nfiles = "{files}"\n{keys}'
        )

    def ours(self, name: str, keys: str = "") -> None:
        loaded.clear()
        preparing, plan = timed(lambda: scan_again(self.study(self.scene, keys)))
        (engine,) = loaded.values()
        seconds, plan = timed(lambda: scan_again(plan), 3)
        hits, objects = find_and_match(self.plots, engine, self.classes)
        accuracy = class_scores(hits, objects["class_name"].to_list(), self.classes, 0)["ap50"][-1]
        lake = connect(plan.lake.root)
        total = lake.sql("SELECT n_objects, round(estimated), round(low), round(high) FROM object_totals").fetchall()
        seen = lake.sql("SELECT 1 - sum(skipped_m2) / sum(area_m2) FROM coverage").pl().item()
        speed = f"{self.km2 / seconds * 3600:,.0f} km²/h, {self.sahi_s / seconds:.1f} × SAHI"
        print(f"  {name} ({engine.name}): {seconds:.2f} s, {speed}, on {seen:.0%} of the ground")
        print(
            f"    seen, estimated, low, high: {total}; AP50 {accuracy:.3f}; once: {preparing - seconds:.0f} s",
            flush=True,
        )

    def at_scale(self) -> None:
        repeated(self.scene, 30_000, 30_000, self.folder / "huge.vrt")
        root = self.study(self.folder / "huge.vrt").study.root
        seconds, peak = process(EARTHTALLY, "run", "--only", "detections", cwd=root)
        print(f"  30,000 × 30,000 px by `earthtally run`, with all preparing: {seconds:.0f} s, peak {peak:.2f} GB")


def main(study_file: Path, lake: Path, town_scene: Path, country_scene: Path, folder: Path) -> None:
    source = open_plan(study_file, lake)
    town = Race(source, town_scene, folder)
    town.peer("The paper's recipe", paper_recipe(town.weights))
    town.ours("earthtally")
    if "--scale" in sys.argv:
        town.at_scale()

    country = Race(source, country_scene, folder)
    country.ours("In full", 'scan = "full"')
    country.ours("By default")
    country.ours("A sample of 5%", "sample = 0.05")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*(Path(argument).resolve() for argument in sys.argv[1:5]), Path(scratch))
