"""Feeds Lightning one accumulation window at a time."""

import math
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import cv2
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from openwater.data.batches import Batch, BatchKey, EvaluationBatch, EvaluationBatches, TrainingBatches
from openwater.inference.prefetch import prefetch_map
from openwater.processes import end_with_parent
from openwater.training.recipe import Recipe
from openwater.training.shared_slots import load_through_slots

# Named, since a sweep's job would otherwise pass on its own way of starting, and import everything again.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class Window(NamedTuple):
    """The batches that are summed into one update. Under DDP, this rank's share, which may be none."""

    batches: list[Batch]
    last_batch: int  # its number within the epoch
    batches_in_epoch: int


class DetectionData(LightningDataModule):
    """One stream of batches runs through all epochs, so workers start once and never idle between them."""

    def __init__(self, train: TrainingBatches, val: EvaluationBatches, recipe: Recipe, workers: int) -> None:
        super().__init__()
        self.train, self.val, self.recipe, self.workers = train, val, recipe, workers
        self.batches_in_epoch = recipe.batches_in_epoch(len(train.samples))
        self._stream: Iterator[Batch] = iter(())
        self._stream_epoch: int | None = None  # the epoch at whose start the stream stands

    def train_dataloader(self) -> "_Epoch":
        assert self.trainer
        return _Epoch(self, self.trainer.current_epoch)

    def val_dataloader(self) -> "_Validation":
        # Every rank must validate something. Detections are kept by frame, so a repeat counts once.
        return _Validation(self.val, self._own(range(len(self.val))) or [0], self.workers)

    def teardown(self, stage: str | None = None) -> None:
        self._stream, self._stream_epoch = iter(()), None  # the workers end with their iterator

    def on_exception(self, exception: BaseException) -> None:
        self.teardown()

    def windows(self, epoch: int) -> Iterator[Window]:
        if self._stream_epoch != epoch:
            self._stream = self._load(epoch)
        self._stream_epoch = None
        for window in self.recipe.windows(epoch, len(self.train.samples)):
            batches = [next(self._stream) for _ in self._own(window)]
            if window.stop == self.batches_in_epoch:
                self._stream_epoch = epoch + 1
            yield Window(batches, window[-1], self.batches_in_epoch)

    def _keys(self, first_epoch: int) -> Iterator[BatchKey]:
        for epoch in range(first_epoch, self.recipe.epochs):
            batches = self.train.shuffled(epoch, self.recipe.batch_size)
            for window in self.recipe.windows(epoch, len(self.train.samples)):
                yield from ((epoch, batches[number]) for number in self._own(window))

    def _own(self, numbers: range) -> range:
        """This rank's share. Unlike a DistributedSampler's, it is never padded with repeats."""
        assert self.trainer
        return numbers[self.trainer.global_rank :: self.trainer.world_size]

    def _load(self, first_epoch: int) -> Iterator[Batch]:
        assert self.trainer
        keys = self._keys(first_epoch)
        options: dict[str, Any] = {
            "num_workers": self.workers,
            "pin_memory": self.trainer.strategy.root_device.type == "cuda",
            "generator": torch.Generator(),  # or starting a loader would shift the draws of drop-path
        }
        if self.workers:
            # After a fork, OpenCV would wait for ever for the threads that were left behind.
            cv2.setNumThreads(1)
            # The step takes an update's batches all at once, so the whole of the next one has to be ready.
            per_update = len(self._own(range(self.recipe.batches_per_update)))
            options |= {
                "prefetch_factor": math.ceil(per_update / self.workers) + 1,
                "multiprocessing_context": START_METHOD,
                "worker_init_fn": _start_worker,
            }
            if START_METHOD == "fork":
                return load_through_slots(self.train, keys, self.recipe.batch_size, **options)
        return iter(DataLoader(cast(Dataset[Batch], self.train), batch_size=None, sampler=keys, **options))


class _Epoch:
    def __init__(self, data: DetectionData, epoch: int) -> None:
        self.data, self.epoch = data, epoch

    def __len__(self) -> int:
        return len(self.data.recipe.windows(self.epoch, len(self.data.train.samples)))

    def __iter__(self) -> Iterator[Window]:
        return self.data.windows(self.epoch)


class _Validation:
    """Prepared on threads. The work is OpenCV's, and a process would cost seconds and half a gigabyte."""

    def __init__(self, batches: EvaluationBatches, positions: Sequence[int], threads: int) -> None:
        self.batches, self.positions, self.threads = batches, positions, threads

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[EvaluationBatch]:
        load, positions = self.batches.__getitem__, self.positions
        ordinary = [position for position in positions if position < self.batches.ordinary]
        yield from prefetch_map(load, ordinary, self.threads) if self.threads else map(load, ordinary)
        yield from map(load, positions[len(ordinary) :])  # very large frames are not read ahead


def _start_worker(number: int) -> None:
    end_with_parent()
    cv2.setNumThreads(1)  # a spawned worker inherits nothing
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the training process decides what Ctrl-C means
