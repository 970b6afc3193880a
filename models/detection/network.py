"""Building, saving and loading Ultralytics networks."""

import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision.models.resnet import BasicBlock
from ultralytics.cfg import get_cfg
from ultralytics.nn.modules import OBB, Detect
from ultralytics.nn.tasks import DetectionModel, load_checkpoint, yaml_model_load

from ...core.errors import EarthtallyError, one_line
from ..engines.choice import Network
from ..imagenet import STD, pretrained_resnet18

torch.serialization.add_safe_globals([BasicBlock])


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


def save(model: DetectionModel, path: Path, parents: dict[str, str | None] | None = None) -> None:
    """An ordinary Ultralytics checkpoint, which other tools load too."""
    kept: Any = copy.deepcopy(model).cpu().half().to(memory_format=torch.contiguous_format)  # pyright: ignore
    kept.criterion, kept.args, kept.parent_classes = None, {}, parents
    with path.open("wb") as file:  # Given a path, torch would write its name into the bytes.
        torch.save({"model": kept, "train_args": {"task": "detect"}}, file)


class RawDetector(Network):
    """RGB bytes in; x, y, width, height, angle, score and class for every anchor out, with no cap on their number."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        try:
            # Ultralytics strips quotes from a path, insists on .pt, and downloads a name that it knows.
            with tempfile.TemporaryDirectory() as folder:
                model: Any = load_checkpoint(shutil.copyfile(weights, Path(folder, "checkpoint.pt")))[0]
        except Exception as error:  # Unpickling fails in many ways, and they all mean the same to a user.
            raise EarthtallyError(
                f"{weights.name} is not an Ultralytics checkpoint that loads safely. ({one_line(error)[:160]})"
            ) from error
        head: Any = model.model[-1]
        if model.task not in ("detect", "obb") or not isinstance(head, Detect):
            raise EarthtallyError(f"{weights.name} is not a YOLO detect or OBB model.")
        if head.cv2 is None:
            # Only the end-to-end branch is left. Its decoder keeps 300 boxes, so run it as the ordinary one.
            for name in [name for name in dict(head.named_children()) if name.startswith("one2one_")]:
                setattr(head, name.removeprefix("one2one_"), getattr(head, name))
        head.one2one_cv2, head.export, head.dynamic, head.xyxy = None, True, True, False  # pyright: ignore
        self.model = model.fuse(verbose=False)
        self.classes: list[str] = [str(model.names[index]) for index in range(head.nc)]
        self.parents: dict[str, str | None] | None = getattr(model, "parent_classes", None)
        self.is_rotated = isinstance(head, OBB)
        self.eval().requires_grad_(False)

    def layers_to_keep_in_float(self) -> list[str]:
        """What int8 spares, in order: the decoding, whose values span pixels and chances, then more of the network."""
        head = rf"model\.{len(self.model.model) - 1}"
        neck = "|".join(str(index) for index in range(len(self.model.model) // 2, len(self.model.model)))
        return [
            rf"^aten::.*|.*{head}(/|\.dfl|\.cv\d\.\d\.2/).*",
            rf".*{head}\..*",
            rf".*model\.({neck})[./].*",
        ]

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        raw = self.model(rgb.permute(0, 3, 1, 2).float() / 255).float()
        score, label = raw[:, 4 : 4 + len(self.classes)].max(1, keepdim=True)
        angle = raw[:, -1:] if self.is_rotated else torch.zeros_like(score)
        return torch.cat([raw[:, :4], angle, score, label.float()], 1)
