"""Frames at the size that training works with."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from openwater.data.images import fit, read_image
from openwater.data.index import Split

IGNORE = -1


class Sample(NamedTuple):
    image: np.ndarray  # (H, W, 3) RGB bytes
    boxes: np.ndarray  # (N, 4) float32
    labels: np.ndarray  # (N,) class indices, or IGNORE


class Samples(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Sample: ...


class FrameEdit(Protocol):
    """A change made once to each frame, at its original size. Its `repr` must show all that decides it."""

    def __call__(self, sample: Sample, random: np.random.Generator) -> Sample: ...


@dataclass(frozen=True)
class DecodedSamples:
    """Decodes a frame each time that it is asked for."""

    split: Split
    long_side: int
    edit: FrameEdit | None = None

    def __len__(self) -> int:
        return len(self.split.frames)

    def __getitem__(self, index: int) -> Sample:
        frame = self.split.frames[index]
        sample = Sample(read_image(frame.path), frame.boxes, np.where(frame.ignored, IGNORE, frame.labels))
        if self.edit:
            sample = self.edit(sample, np.random.default_rng(index))
        image = fit(sample.image, self.long_side)
        scale = np.tile([image.shape[1] / frame.width, image.shape[0] / frame.height], 2)
        return Sample(image, (sample.boxes * scale).astype(np.float32), sample.labels)
