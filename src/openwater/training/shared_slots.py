"""Handing batches from forked loader workers to the training process.

Torch does so through /dev/shm, of which Docker gives 64 MB: less than one update. It also takes fresh pages
for every batch, which costs several times as much as copying it. These slots are mapped once and used in
turn, and only the machine's memory limits them.
"""

import math
import mmap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from openwater.boxes import Targets
from openwater.data.batches import Batch, BatchKey, TrainingBatches


class _Filled(NamedTuple):
    slot: int
    boxes: np.ndarray  # arrays travel inside the message, where tensors would not
    labels: np.ndarray
    footprint: int


class _Slots(Dataset[_Filled]):
    def __init__(self, batches: TrainingBatches, batch_size: int, count: int) -> None:
        shape = (count, batch_size, batches.image_size, batches.image_size, 3)
        self.batches, self.images = batches, np.ndarray(shape, np.uint8, mmap.mmap(-1, math.prod(shape)))

    def __getitem__(self, numbered: tuple[int, BatchKey]) -> _Filled:
        number, key = numbered
        slot, (images, (boxes, labels, footprint)) = number % len(self.images), self.batches[key]
        self.images[slot, : len(images)] = images.numpy()
        return _Filled(slot, boxes.numpy(), labels.numpy(), footprint)


def load_through_slots(
    batches: TrainingBatches, keys: Iterable[BatchKey], batch_size: int, pin_memory: bool, **options: Any
) -> Iterator[Batch]:
    """What a DataLoader with these `options` yields, which must have workers."""
    # A slot for each batch that is being loaded ahead, and one for the batch that is being copied out.
    slots = _Slots(batches, batch_size, options["num_workers"] * options["prefetch_factor"] + 1)
    is_pinned = pin_memory and torch.accelerator.is_available()  # the loader's own condition
    loader = DataLoader(slots, None, sampler=enumerate(keys), collate_fn=lambda filled: filled, **options)
    for slot, boxes, labels, footprint in loader:
        tensors = map(torch.from_numpy, (slots.images[slot, : len(labels)], boxes, labels))
        images, boxes, labels = (one.pin_memory() if is_pinned else one.clone() for one in tensors)
        yield Batch(images, Targets(boxes, labels, footprint))
