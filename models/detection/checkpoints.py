"""Ultralytics checkpoints: saving one, and loading one to scan with."""

import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from torchvision.models.resnet import BasicBlock
from ultralytics.nn.modules import OBB, Detect
from ultralytics.nn.tasks import DetectionModel, guess_model_task, torch_safe_load

from ...core.errors import EarthtallyError, one_line
from ..engines.choice import Network

torch.serialization.add_safe_globals([BasicBlock])


def save(model: DetectionModel, path: Path, parents: dict[str, str | None] | None = None) -> None:
    """An ordinary Ultralytics checkpoint, which other tools load too."""
    kept: Any = copy.deepcopy(model).cpu().half().to(memory_format=torch.contiguous_format)  # pyright: ignore
    kept.criterion, kept.args, kept.parent_classes = None, {}, parents
    with path.open("wb") as file:  # Given a path, torch would write its name into the bytes.
        torch.save({"model": kept, "train_args": {"task": "detect"}}, file)


def load_safely(weights: Path) -> torch.nn.Module:
    """Runs no code from the file. Ultralytics' own switch for that is read once, by whoever imports it first."""
    # Ultralytics strips quotes from a path, insists on .pt, and downloads a name that it knows.
    with tempfile.TemporaryDirectory() as folder:
        checkpoint: Any = torch_safe_load(shutil.copyfile(weights, Path(folder, "checkpoint.pt")), safe_only=True)[0]
    model = (checkpoint.get("ema") or checkpoint["model"]).float().eval()
    model.task = getattr(model, "task", None) or guess_model_task(model)
    if checkpoint.get("modelopt"):
        raise ValueError("it was trained for quantisation")
    for layer in model.modules():  # What Ultralytics' own loader mends in older checkpoints.
        if hasattr(layer, "inplace"):
            layer.inplace = True
        elif isinstance(layer, torch.nn.Upsample):
            layer.recompute_scale_factor = getattr(layer, "recompute_scale_factor", None)
    return model


class RawDetector(Network):
    """RGB bytes in; x, y, width, height, angle, score and class for every anchor out, with no cap on their number."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        try:
            model: Any = load_safely(weights)
        except Exception as error:  # Unpickling fails in many ways, and they all mean the same to a user.
            raise EarthtallyError(
                f"{weights.name} is not an Ultralytics checkpoint that loads safely. ({one_line(error)[:160]})"
            ) from error
        head: Any = model.model[-1]
        if model.task not in ("detect", "obb") or not isinstance(head, Detect):
            raise EarthtallyError(f"{weights.name} is not a YOLO detect or OBB model.")
        channels = next(layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)).in_channels
        if channels != 3:
            raise EarthtallyError(f"{weights.name} takes {channels} bands, and only models of RGB are supported.")
        if head.cv2 is None:
            # Only the end-to-end branch is left. Its decoder keeps 300 boxes, so run it as the ordinary one.
            for name in [name for name in dict(head.named_children()) if name.startswith("one2one_")]:
                setattr(head, name.removeprefix("one2one_"), getattr(head, name))
        head.one2one_cv2, head.export, head.dynamic, head.xyxy = None, True, True, False  # pyright: ignore
        # At half precision, positions past 1,024 would be rounded to whole pixels.
        head.dfl.register_forward_hook(lambda _layer, _inputs, distances: distances.float())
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
