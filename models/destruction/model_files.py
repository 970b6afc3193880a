"""Destruction models on disk: tensors, numbers and text only, so that loading one runs no code."""

from pathlib import Path
from typing import Any

import torch

from ...core.errors import EarthtallyError


def save_model(parts: dict[str, Any], path: Path) -> Path:
    with path.open("wb") as file:  # Given a path, torch would write its name into the bytes.
        torch.save(parts, file)
    return path


def load_kept_model(path: Path, pixel_m: float, patch_px: int, split: str) -> dict[str, Any]:
    """Every part of a model that the study names, which must have been trained with the study's settings."""
    parts = load_model(path, "network", "trained_on", "split", "smoother")
    trained = parts["network"]["settings"] | {"split": parts["split"]}
    for name, value in {"pixel_m": pixel_m, "patch_px": patch_px, "split": split}.items():
        if trained[name] != value:
            raise EarthtallyError(
                f"destruction.weights was trained with {name} = {trained[name]!r}. Set the same here."
            )
    return parts


def load_model(path: Path, *needed: str) -> dict[str, Any]:
    """The parts are `network`, `trained_on` (the fold of each unit of ground) and `smoother`."""
    try:
        parts = torch.load(path, map_location="cpu", weights_only=True)
        return {name: parts[name] for name in needed}
    except Exception as error:  # Unpickling fails in many ways, and they all mean the same to a user.
        raise EarthtallyError(f"{path.name} is not a model from destruction_models.weights.") from error
