"""The networks that can be trained."""

import copy
from typing import Any

import torch
from torch import nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from ...core.errors import EarthtallyError
from ..imagenet import STD, pretrained_resnet18


def _two_scale_head(fine: int, coarse: int, width: int) -> list[list[Any]]:
    """Boxes at strides 8 and 16, from the layers with those indices. Objects seen from above need no coarser scale."""
    return [
        [coarse, 1, "Conv", [2 * width, 1, 1]],
        [-1, 1, "SPPF", [2 * width, 5]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, fine], 1, "Concat", [1]],
        [-1, 1, "Conv", [width, 1, 1]],
        [-1, 1, "Conv", [width, 3, 1]],
        [[coarse + 6, coarse + 2], 1, "Detect", ["nc"]],
    ]


ARCHITECTURES: dict[str, dict[str, Any]] = {
    "resnet18": {
        "backbone": [
            [-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]],
            [0, 1, "Index", [128, 6]],
            [0, 1, "Index", [256, 7]],
        ],
        "head": _two_scale_head(1, 2, 64),
    },
    "tiny": {
        "backbone": [
            [-1, 1, "Conv", [width, 3, stride]] for width, stride in ((8, 2), (16, 2), (32, 2), (32, 1), (48, 2))
        ],
        "head": _two_scale_head(3, 4, 24),
    },
}


def layout(architecture: str) -> dict[str, Any]:
    if architecture in ARCHITECTURES:
        return copy.deepcopy(ARCHITECTURES[architecture])
    try:
        found: Any = yaml_model_load(architecture.removesuffix(".yaml") + ".yaml") if "/" not in architecture else None
    except FileNotFoundError:
        found = None
    if not found or found["head"][-1][2] not in ("Detect", "v10Detect"):
        raise EarthtallyError(
            f'The architecture "{architecture}" is unknown. Choose resnet18, tiny, or an Ultralytics detection '
            "model such as yolov3 or yolo11n."
        )
    return found


def build(architecture: str, classes: list[str]) -> DetectionModel:
    layers: Any = layout(architecture) | {"nc": len(classes)}
    model: Any = DetectionModel(layers, verbose=False)
    model.names = dict(enumerate(classes))
    model.args = get_cfg()
    head = model.model[-1]
    for branch in head.cv2 if head.reg_max > 1 else []:
        # Ultralytics starts every box 15 strides wide. That overlaps a hut or a car too little to learn it from.
        branch[-1].bias.data = -0.6 * torch.arange(head.reg_max, dtype=torch.float32).repeat(4)
    if architecture == "resnet18":
        backbone = model.model[0].m
        backbone.load_state_dict(nn.Sequential(*list(pretrained_resnet18().children())[:-3]).state_dict())
        # Ultralytics feeds pixels in 0..1. The first layer takes up ImageNet's scale, and batch norm its mean.
        backbone[0].weight.data /= torch.tensor(STD).view(1, 3, 1, 1)
        backbone[:5].requires_grad_(False)  # The first stage's edges and textures need no tuning, and cost the most.
    return model
