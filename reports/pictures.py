"""Pixels as text that a page can hold."""

import base64
import io

import numpy as np
from PIL import Image

QUICK_WEBP = 2


def picture(pixels: np.ndarray, kind: str = "jpeg", quality: int = 82) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, quality=quality, method=QUICK_WEBP)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
