"""The GPU's engine, with CPUs standing in for its cards."""

import threading

import numpy as np
import pytest
import torch

from earthtally.core import hardware
from earthtally.core.errors import EarthtallyError
from earthtally.models import devices
from earthtally.models.engines import running


class Small(torch.nn.Module):
    """It has memory for three images."""

    threads = set()

    def forward(self, rgb):
        self.threads.add(threading.current_thread())
        if len(rgb) > 3 or rgb.shape[1] > 100:
            raise torch.OutOfMemoryError
        return rgb.flatten(1)[:, :1]


def test_batches_shrink_to_fit_keep_their_order_and_reuse_their_threads(monkeypatch):
    monkeypatch.setattr(running, "_free_bytes", lambda _: 10**9)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    engine = running.GpuEngine("cuda-f32", Small(), [torch.device("cpu")] * 2)
    images = [(number, np.full((8 + number // 20, 8, 3), number, np.uint8)) for number in range(50)]
    for _ in range(6):
        assert [(tag, output.item()) for tag, output in engine.run(images)] == [(n, n) for n in range(50)]
    assert len(Small.threads) <= 4 and not torch.backends.cudnn.allow_tf32
    with pytest.raises(EarthtallyError, match="too little free memory"):
        list(engine.run([(0, np.zeros((200, 8, 3), np.uint8))]))


@pytest.mark.parametrize(("wanted", "cards"), [("auto", [0, 2]), ("cpu", []), ("cuda:2", [2]), ("cuda:1", None)])
def test_a_card_that_is_too_old_is_passed_over(monkeypatch, wanted, cards):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(devices, "_works", lambda card: card.index != 1)
    monkeypatch.setattr(hardware, "wanted_device", lambda: wanted)
    if cards is None:
        with pytest.raises(EarthtallyError, match="no such GPU"):
            devices.gpus()
    else:
        assert [card.index for card in devices.gpus()] == cards


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(hardware, "CGROUPS", tmp_path)
    monkeypatch.setattr(hardware.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert hardware.cores() == cores
