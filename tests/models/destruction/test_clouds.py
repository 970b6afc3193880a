import cv2
import numpy as np
import pytest
import rasterio
from clouds import clouded
from support import DATA, needs_data

from earthtally.models.destruction.alignment import small
from earthtally.models.destruction.clouds import veils

EVERYWHERE = np.ones((256, 256), bool)


def town(seed=0):
    texture = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(256, 256)), (0, 0), 0.8)
    return (np.array([120, 110, 95]) + 20 * (texture / texture.std())[..., None]).clip(1, 255).astype(np.uint8)


@pytest.mark.parametrize("pixel_m", [2, 10, 30])
@pytest.mark.parametrize("cloudy", [0, 1])
def test_cloud_and_shadow_are_found_on_the_date_that_has_them(pixel_m, cloudy):
    images = [town(), (town() * 0.7 + 20).astype(np.uint8)]
    images[cloudy], thickness = clouded(images[cloudy], width_px=100)
    found = veils(*images, EVERYWHERE, pixel_m)
    assert found[cloudy][thickness > 0.6].mean() > 0.9 and found[cloudy][thickness == 0].mean() < 0.25
    assert found[1 - cloudy].mean() < 0.05


def test_white_roofs_ash_and_a_duller_day_are_not_cloud():
    before = town()
    before[20:50, 20:80] = 250
    after = before.copy()
    after[100:, 100:] = town(1)[100:, 100:, :1] + 50
    after[70:80, 20:35] = 250
    assert not np.any(veils(before, (after * 0.6 + 30).astype(np.uint8), EVERYWHERE, 2))


def test_ground_that_is_overcast_on_both_dates():
    overcast = [clouded(town(), -9, seed)[0] for seed in (0, 1)]
    overcast[1] = np.full_like(overcast[1], 250)
    assert np.logical_or(*veils(*overcast, EVERYWHERE, 10)).mean() > 0.95


@needs_data
def test_real_cloud_is_found_and_a_tornados_rubble_is_not():
    def shares(folder, tile):
        images = [
            small(rasterio.open(file).read().transpose(1, 2, 0).copy(), 4)
            for file in sorted(folder.glob(f"*/{tile}.tif"))
        ]
        return [found.mean() for found in veils(*images, EVERYWHERE, 2)]

    before, after = shares(DATA / "clouds/guatemala", "tile_0011")
    assert 0.2 < before < 0.4 and after < 0.03
    assert max(shares(DATA / "damage/joplin", "tile_0000")) < 0.01
