"""Scanning speed and accuracy beside SAHI and the paper's recipe, with the same weights and the same pixels.

usage: detection.py STUDY LAKE SCENE [--scale]

The study's first detector, already trained in the lake, gives the weights and the test scenes. Every method is timed
from the file to Parquet with its model loaded and warm, on the scene's own pixels.
"""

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

from earthtally.assets.common import StudyPlan
from earthtally.assets.detection.detections import detections
from earthtally.assets.registry import open_plan
from earthtally.core.threads import cores
from earthtally.models.detection.boxes import LOWEST_SCORE
from earthtally.models.detection.checkpoints import RawDetector
from earthtally.models.detection.metrics import BOUNDS, class_scores, mark_hits
from earthtally.models.detection.plots import Plot, find_and_match
from earthtally.models.devices import best_device
from earthtally.models.engines.choice import loaded
from earthtally.planner.runner import make
from earthtally.sources.labels import read_labels
from earthtally.sources.mosaic import Mosaic
from earthtally.storage.tables.detection import DETECTIONS, DETECTORS

Peer = Callable[[np.ndarray, float], pl.DataFrame]
SCHEMA = dict.fromkeys([*BOUNDS, "score"], pl.Float64) | {"class_name": pl.String}


def sahi(weights: Path) -> Peer:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", model_path=str(weights), device=str(best_device()))

    def find(rgb: np.ndarray, min_score: float) -> pl.DataFrame:
        model.confidence_threshold = min_score
        found = get_sliced_prediction(rgb, model, slice_height=640, slice_width=640, verbose=0).object_prediction_list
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


def main(study_file: Path, lake: Path, scene: Path, folder: Path, at_scale: bool) -> None:
    source = open_plan(study_file, lake)
    detector = next(iter(source.study.detectors.values()))
    model = source.read(DETECTORS, detector=detector.name).row(0, named=True)
    weights, min_score, classes = lake / model["weights"], model["min_score"], model["class_names"]
    plots = [Plot.whole(each, detector.pixel_m) for each in read_labels(detector, detector.test).scenes]
    grid = grid_in(scene)
    pixel_m = float(np.sqrt(np.prod(grid.pixel_size_m())))
    pixels = grid.width * grid.height
    text = f'[detectors.d]\nweights = "{weights}"\npixel_m = {pixel_m}\n[imagery.i]\nfiles = "{{}}"\n'

    preparing, plan = timed(lambda: scan_again(study(folder, text.format(scene))))
    (engine,) = loaded.values()
    ours, plan = timed(lambda: scan_again(plan), 3)
    count = (plan.read(DETECTIONS)["score"] >= min_score).sum()
    rows = {
        f"earthtally ({engine.name})": (
            ours,
            count,
            class_scores(*find_and_match(plots, engine, classes), classes, 0)["ap50"][-1],
        )
    }

    side = 1536
    windows = [(None, read(scene)[:side, :side].copy())] * (2 * round(pixels / side**2 / 2))
    network = timed(lambda: sum(1 for _ in engine.run(windows)), 3)[0] * pixels / (len(windows) * side**2)
    with rasterio.Env(GDAL_CACHEMAX=0):
        reading = timed(lambda: rasterio.open(scene).read(), 3)[0]

    RawDetector(weights)  # Lets Ultralytics load the ResNet blocks safely.
    for name, find in (("SAHI", sahi(weights)), ("The paper's recipe", paper_recipe(weights))):
        accuracy = peer_accuracy(find, plots, classes)
        torch.set_num_threads(cores())  # Ultralytics leaves one core idle, which would flatter us.
        seconds, _ = timed(lambda find=find: find(read(scene), min_score).write_parquet(folder / "peer.parquet"))
        rows[name] = seconds, pl.read_parquet(folder / "peer.parquet").height, accuracy

    print(f"{pixels / 1e6:.1f} Mpx at {pixel_m:.3f} m. One-off export, calibration and check: {preparing - ours:.0f} s")
    for name, (seconds, count, accuracy) in rows.items():
        speed = f"{pixels * pixel_m**2 / 1e6 / seconds * 3600:,.0f} km²/h, {rows['SAHI'][0] / seconds:.1f} × SAHI"
        print(f"{name}: {seconds:.2f} s, {speed}, {count} objects, AP50 {accuracy:.3f}")
    print(f"Limit: network {network:.2f} s + read {reading:.2f} s. Our share of it: {(network + reading) / ours:.0%}")

    print("The check against PyTorch:", next(plan.lake.cache.glob("models/*/*/*.json")).read_text())

    if at_scale:
        repeated(scene, 5 * grid.width, 2 * grid.height, folder / "ten.vrt")
        tenfold = timed(lambda: scan_again(study(folder, text.format("ten.vrt"))))[0]
        share = 10 * (network + reading) / tenfold
        print(f"Ten times the area: {tenfold:.1f} s, {tenfold / ours:.1f} times the time, {share:.0%} of the limit")
        repeated(scene, 30_000, 30_000, folder / "huge.vrt")
        study(folder, text.format("huge.vrt"))
        seconds, peak = process(EARTHTALLY, "run", "--only", "detections", cwd=folder)
        print(f"30,000 × 30,000 px by `earthtally run`: {seconds:.0f} s, peak {peak:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*(Path(argument).resolve() for argument in sys.argv[1:4]), Path(scratch), "--scale" in sys.argv)
