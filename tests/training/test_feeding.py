import multiprocessing
import sys
import time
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


def data(workers, kind=TrainingBatches, images=32):
    """Epochs of two updates, each of eight batches."""
    made = job(f"data.limit={images}", "epochs=2", "recipe.warmup_epochs=0", "recipe.min_warmup_batches=0")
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


def test_ranks_share_an_update_with_its_scrap_and_keep_their_stacks_full():
    shares = []
    for rank in range(2):
        feed = data(0, images=35)
        vars(feed.trainer).update(global_rank=rank, world_size=2)
        shares.append([window.batches for epoch in range(2) for window in feed.windows(epoch)])
    sizes = [[[len(batch.images) for batch in window] for window in share] for share in shares]
    assert sizes == [[[2] * 4, [2] * 5] * 2, [[2] * 4, [2] * 4 + [1]] * 2]
    resumed = data(0, images=35)
    for number, alone in enumerate(resumed.windows(1), start=2):
        for rank, share in enumerate(shares):
            torch.testing.assert_close(share[number], alone.batches[rank::2], rtol=0, atol=0)


def mapped_from_dev_shm():
    """Apart from the semaphores of queues, which take a page each."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line for line in lines if "/dev/shm/" in line and "/dev/shm/sem." not in line}


def test_batches_arrive_without_using_dev_shm():
    """Docker gives it 64 MB, and an update of the papers' recipe is 79 MB."""
    before, feed = mapped_from_dev_shm(), data(2)
    held = list(feed.windows(0))
    assert mapped_from_dev_shm() <= before
    assert sum(len(window.batches) for window in held) == 16
    feed.teardown()


@pytest.mark.parametrize("workers", [1, 3])
def test_workers_overwrite_no_batch_that_is_being_read_or_is_held(workers, monkeypatch):
    def both_epochs(feed):
        return [window.batches for epoch in range(2) for window in feed.windows(epoch)]

    def slow_clone(tensor, clone=torch.Tensor.clone):
        time.sleep(0.05 * (tensor.dtype == torch.uint8))  # the workers get as far ahead as they may
        return clone(tensor)

    expected, feed = both_epochs(data(0, images=35)), data(workers, images=35)
    monkeypatch.setattr(torch.Tensor, "clone", slow_clone)
    torch.testing.assert_close(both_epochs(feed), expected, rtol=0, atol=0)
    feed.teardown()


def test_validation_starts_no_process(monkeypatch):
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", lambda _: pytest.fail("started one"))
    feed = data(4)
    feed.val.groups, feed.val.ordinary = [[index] for index in range(32)], 30
    for _ in range(2):
        assert [batch[0].frames for batch in feed.val_dataloader()] == feed.val.groups
