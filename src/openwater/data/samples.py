"""Frames at the size that training works with."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from openwater.data.images import fit, fitted_size, read_image
from openwater.data.index import Frame, Split
from openwater.data.packing import PackedImage

IGNORE = -1


class Sample(NamedTuple):
    image: Any  # (H, W, 3) RGB bytes: an array or, of a frame to be cropped, a PackedImage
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
    packed: bool = False  # for cropping, which does any enlarging itself
    keep_decoded: bool = False  # of packed frames: the same pixels, faster to crop but much larger

    def __len__(self) -> int:
        return len(self.split.frames)

    def __getitem__(self, index: int) -> Sample:
        frame = self.split.frames[index]
        sample = Sample(read_image(frame.path), frame.boxes, np.where(frame.ignored, IGNORE, frame.labels))
        if self.edit:
            sample = self.edit(sample, np.random.default_rng(index))
        image = fit(sample.image, max(self.size_of(frame)))
        scale = np.tile([image.shape[1] / frame.width, image.shape[0] / frame.height], 2)
        boxes = (sample.boxes * scale).astype(np.float32)
        return Sample(
            PackedImage.of(image, self.keep_decoded) if self.packed else image, boxes, sample.labels
        )

    def size_of(self, frame: Frame) -> tuple[int, int]:
        own = frame.width, frame.height
        return fitted_size(*own, min(self.long_side, max(own)) if self.packed else self.long_side)
