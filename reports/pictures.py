"""Pixels as text that a page can hold."""

import base64
import io

import numpy as np
from PIL import Image


def picture(pixels: np.ndarray, kind: str = "jpeg") -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, quality=82)
    return data_uri(buffer, kind)


def data_uri(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
