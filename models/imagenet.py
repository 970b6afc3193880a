"""The one pretrained network that earthtally downloads."""

import torch
import torchvision

from ..core.errors import EarthtallyError

RESNET18 = "resnet18.a1_in1k"
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def pretrained_resnet18() -> torchvision.models.ResNet:
    import timm

    try:
        weights = timm.create_model(RESNET18, pretrained=True).state_dict()
    except Exception as error:  # The hub's client raises several unrelated types.
        raise EarthtallyError(
            f"The ImageNet weights timm/{RESNET18} could not be fetched from Hugging Face ({type(error).__name__}). "
            "Connect once, or choose an architecture that needs no download."
        ) from error
    network = torchvision.models.resnet18()
    network.load_state_dict(weights)
    return network


def standardise(rgb: torch.Tensor) -> torch.Tensor:
    """A batch of rows × columns × RGB bytes, as ImageNet networks expect it."""
    mean, std = (torch.tensor(values, device=rgb.device).view(1, 3, 1, 1) * 255 for values in (MEAN, STD))
    return (rgb.permute(0, 3, 1, 2).float() - mean) / std
