"""How fast each kind of work goes on two cores, from docs/benchmarks.md and from timing studies of real data."""

GAIN_FROM_CORES = 0.7
"""Speed grows as this power of the cores."""
GPU_GAIN = 8
STEP_S, PARTITION_S = 0.5, 0.15
REPORT_S = 5

OBJECT_BYTES_PER_S = 30e6
HELD_OUT_S = 0.016
"""For each cluster and feature set, where each cluster has its own fit."""
IN_BLOCKS_S = 0.003
MAP_S, MAP_BOX_S = 1.3, 0.0005
BASELINE_S = 0.3

NIGHTLIGHT_MODELS_S, NIGHTLIGHT_PLACE_S = 5, 0.0005
MATCH_S = 8e-6

PIXELS_PER_S = {"resnet18": 2.8e6, "tiny": 33e6, "yolo11n": 8.6e6, "yolov3": 0.27e6}
"""Of the bare network, at full precision."""
TRAINING_COST = 4.5
SCAN_GAIN = 4
"""From reduced precision."""
DECODED_PER_S = 40e6
SAMPLE_OVERHEAD = 0.08

PATCHES_PER_S = {"resnet18": 1500, "cnn": 12_000}
PATCH_TRAINING_S = {"resnet18": 50, "cnn": 6}
PANEL_ROWS_PER_S = 60_000
