import multiprocessing
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import job

from openwater.building import build
from openwater.data.augment.pipeline import Augmentation
from openwater.data.batches import EvaluationBatches, TrainingBatches
from openwater.training.datamodule import DetectionData

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="watches forked workers"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]


def data(workers, kind=TrainingBatches):
    """Epochs of two updates, each of eight batches."""
    made = job("data.limit=32", "epochs=2", "recipe.warmup_epochs=0", "recipe.min_warmup_batches=0")
    recipe = build(made.settings.recipe | {"images_per_update": 16})
    val = EvaluationBatches(made.dataset.split("val"), made.frames("val"), 96, made.card.views)
    feed = DetectionData(kind(made.frames("train"), Augmentation(1.0), 96, 2, 0), val, recipe, workers)
    strategy = SimpleNamespace(root_device=torch.device("cpu"))
    feed.trainer = SimpleNamespace(global_rank=0, world_size=1, strategy=strategy)
    return feed


@pytest.mark.parametrize("workers", [1, 3])
def test_the_next_update_is_loaded_during_the_step(workers):
    loaded = multiprocessing.Semaphore(0)

    class Counted(TrainingBatches):
        def __getitem__(self, key):
            loaded.release()
            return super().__getitem__(key)

    feed = data(workers, Counted)
    assert len(next(feed.windows(0)).batches) == 8
    assert all(loaded.acquire(timeout=30) for _ in range(16))
    feed.teardown()


def mapped_file(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, stop = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= tensor.data_ptr() < stop:
            return " ".join(line.split()[5:])
    return None


@pytest.mark.parametrize("has_memfd", [True, False])
def test_batches_arrive_whole_without_using_dev_shm(has_memfd, monkeypatch):
    """Docker gives it 64 MB, and an update of the papers' recipe is 79 MB."""
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    feed = data(2)
    for window, plain in zip(feed.windows(0), data(0).windows(0), strict=True):
        for batch, expected in zip(window.batches, plain.batches, strict=True):
            torch.testing.assert_close(batch, expected, rtol=0, atol=0)
            assert mapped_file(batch.images).endswith("(deleted)")
            assert not any("/dev/shm" in mapped_file(tensor) for tensor in (batch.images, *batch.targets[:2]))
    feed.teardown()


def test_validation_starts_no_process(monkeypatch):
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", lambda _: pytest.fail("started one"))
    feed = data(4)
    feed.val.groups, feed.val.ordinary = [[index] for index in range(32)], 30
    for _ in range(2):
        assert [batch[0].frames for batch in feed.val_dataloader()] == feed.val.groups
