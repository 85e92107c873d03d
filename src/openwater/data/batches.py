"""Samples gathered into batches. Every batch is a pure function of its key, so workers cannot change it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Targets
from openwater.data.augment.crops import Cropper
from openwater.data.augment.pipeline import Augmentation
from openwater.data.framing import Framing
from openwater.data.images import fitted_size, read_image
from openwater.data.index import Split
from openwater.data.letterbox import padded_size
from openwater.data.samples import IGNORE, Sample, Samples
from openwater.data.views import Inputs, Size, View, Views, batch_views, inputs_at_once


class Batch(NamedTuple):
    images: Tensor  # (B, H, W, 3) bytes
    targets: Targets


def collate(samples: Sequence[Sample]) -> Batch:
    """Targets are padded to one of a few sizes, so that a captured step meets few shapes. None is dropped."""
    slots = _bucket(max(len(sample.labels) for sample in samples), smallest=16)
    boxes = np.zeros((len(samples), slots, 4), np.float32)
    labels = np.full((len(samples), slots), IGNORE, np.int64)
    for row, sample in enumerate(samples):
        boxes[row, : len(sample.labels)] = sample.boxes
        labels[row, : len(sample.labels)] = sample.labels
    longer_sides = (boxes[..., 2:] - boxes[..., :2]).max(-1)[labels != IGNORE]
    footprint = _bucket(float(np.square(longer_sides).sum()), smallest=4**9)
    images = torch.from_numpy(np.stack([sample.image for sample in samples]))
    return Batch(images, Targets(torch.from_numpy(boxes), torch.from_numpy(labels), footprint))


def _bucket(needed: float, smallest: int) -> int:
    while smallest < needed:
        smallest *= 4
    return smallest


BatchKey = tuple[int, list[int]]  # the epoch, and the samples of one batch


@dataclass(frozen=True)
class TrainingBatches:
    samples: Samples
    augmentation: Augmentation
    image_size: int
    epochs: int
    seed: int
    cropper: Cropper | None = None

    def shuffled(self, epoch: int, batch_size: int) -> list[list[int]]:
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.samples)).tolist()
        return [list(batch) for batch in batched(order, batch_size)]

    def sample(self, epoch: int, index: int) -> Sample:
        random = np.random.default_rng([self.seed, epoch, index + 1])  # NumPy ignores a trailing 0
        return self.augmentation(
            self.samples, index, self.image_size, self.epochs - epoch, random, self.cropper
        )

    def __getitem__(self, key: BatchKey) -> Batch:
        epoch, indices = key
        return collate([self.sample(epoch, index) for index in indices])


EvaluationBatch = list[Inputs]  # every view of some frames
Corrupt = Callable[[np.ndarray], np.ndarray]  # changes a frame at its original size


class EvaluationBatches:
    """The arguments from `image_size` to `fixed` are those of `Framing`."""

    def __init__(
        self,
        split: Split,
        samples: Samples,
        image_size: int,
        views: Views,
        frame_side: int | None = None,
        fixed: Size | None = None,
        corrupt: Corrupt | None = None,
    ) -> None:
        self.corrupt = corrupt
        self.samples, self.framing = samples, Framing(image_size, views, frame_side, fixed)
        self.sizes = np.array([(frame.width, frame.height) for frame in split.frames])
        self.originals = {}  # the files of the frames for which a sample has the wrong size or pixels
        by_size, very_large = defaultdict(list), []
        for index, frame in enumerate(split.frames):
            if needs_pieces := self.framing.needs_pieces((frame.width, frame.height)):
                very_large.append([index])
            else:
                size = fitted_size(frame.width, frame.height, image_size)
                by_size[padded_size(*size, views.margin)].append(index)
            if needs_pieces or fixed or corrupt:
                self.originals[index] = frame.path
        self.groups = [
            list(group)
            for size, indices in by_size.items()
            for group in batched(indices, inputs_at_once(size))
        ]
        self.ordinary = len(self.groups)  # each batch after these is one very large frame
        self.groups += very_large

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, position: int) -> EvaluationBatch:
        return list(self.inputs(position))

    def inputs(self, position: int) -> Iterator[Inputs]:
        """A batch's inputs, each made when it is asked for."""
        one_by_one = self.framing.fixed or position >= self.ordinary
        views = {index: self._views(index) for index in self.groups[position]}
        return batch_views(views, 1 if one_by_one else None)

    def _views(self, index: int) -> Iterable[View]:
        if index in self.originals:
            image = read_image(self.originals[index])
            return self.framing.views_of(self.corrupt(image) if self.corrupt else image)
        return self.framing.views.of(self.samples[index].image, tuple(self.sizes[index].tolist()))
