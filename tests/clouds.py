"""Synthetic clouds, with soft edges and shadows."""

import cv2
import numpy as np


def clouded(rgb, level=0.5, seed=0, width_px=300):
    """The image, and how thickly each pixel is veiled. A higher level leaves more of it clear."""
    random, size = np.random.default_rng(seed), rgb.shape[1::-1]
    cells = [(max(size) // width_px + 2) * 2**octave for octave in range(4)]
    field = sum(cv2.resize(random.normal(size=(n, n)), size, interpolation=cv2.INTER_CUBIC) / n**1.3 for n in cells)
    cloud = (2 * ((field - field.mean()) / field.std() - level)).clip(0, 0.95)[..., None]
    shadow = np.roll(cloud, (width_px // 4, width_px // 5), (0, 1))
    veiled = rgb * (1 - 0.55 * shadow) * (1 - cloud) + 240 * cloud
    return veiled.astype(np.uint8), np.maximum(cloud, shadow)[..., 0]
