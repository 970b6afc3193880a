"""The science. Arrays and frames go in and frames come out; nothing here knows the lake or Dagster."""

import os

from ..core.hardware import cores

# These libraries read their settings once, on import. Left alone they probe the network, send analytics and install
# packages.
os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)
# OpenMP's idle threads spin for long by default, which slows torch several times over beside any other busy process.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
os.environ.setdefault("OMP_NUM_THREADS", str(cores()))  # Ultralytics would set it to one.
