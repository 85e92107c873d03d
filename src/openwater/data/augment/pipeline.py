"""The papers' augmentation, followed by any albumentations transforms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from openwater.data.augment.crops import Cropper
from openwater.data.augment.extra_transforms import ExtraTransforms
from openwater.data.augment.mosaic import compose_tiles, mosaic_corners
from openwater.data.augment.multiplication import SmallObjectMultiplication
from openwater.data.samples import Sample, Samples
from openwater.errors import check_number

MIXUP_CONCENTRATION = 32  # of the beta distribution: shares stay near a half, so neither image's objects fade


@dataclass
class Augmentation:
    """conf/augmentation/none.yaml explains the fields."""

    mosaic: float = 0.0
    close_mosaic: int = 0
    scale: float = 0.0
    translate: float = 0.0
    hsv: Sequence[float] = (0.0, 0.0, 0.0)
    flip: float = 0.0
    extra: Sequence[Any] = ()
    multiplication: SmallObjectMultiplication | None = None
    mixup: float = 0.0

    def __post_init__(self) -> None:
        for name in ("mosaic", "scale", "translate", "flip", "mixup"):
            check_number(f"augmentation.{name}", getattr(self, name), 0, 1)

    def __call__(
        self,
        samples: Samples,
        index: int,
        size: int,
        epochs_left: int,
        random: np.random.Generator,
        cropper: Cropper | None = None,
    ) -> Sample:
        """A `size` square image around one sample. `epochs_left` counts the present epoch."""
        may_combine, place = epochs_left > self.close_mosaic, cropper or self._whole_frames
        as_mosaic = may_combine and random.random() < self.mosaic
        sample = place(samples, index, size, as_mosaic, random)
        if may_combine and self.mixup and random.random() < self.mixup:  # when off, it draws nothing
            other = place(samples, int(random.integers(len(samples))), size, as_mosaic, random)
            sample = mix_up(sample, other, random.beta(MIXUP_CONCENTRATION, MIXUP_CONCENTRATION))
        if any(self.hsv):
            scale_hsv(sample.image, 1 + random.uniform(-1, 1, 3) * self.hsv)
        if random.random() < self.flip:
            cv2.flip(sample.image, 1, dst=sample.image)
            sample.boxes[:, [0, 2]] = size - sample.boxes[:, [2, 0]]
        return self._extra(sample, random) if self.extra else sample

    def draw_zoom(self, random: np.random.Generator) -> float:
        return 1 + random.uniform(-self.scale, self.scale)

    def _whole_frames(
        self, samples: Samples, index: int, size: int, as_mosaic: bool, random: np.random.Generator
    ) -> Sample:
        tiles = [samples[index]]
        if as_mosaic:
            tiles += [samples[other] for other in random.integers(len(samples), size=3)]
            canvas = 2 * size
            corners = mosaic_corners(tiles, random.integers(size // 2, 3 * size // 2, 2, endpoint=True))
        else:
            canvas = size
            corners = [(size - np.array(tiles[0].image.shape[1::-1])) // 2]
        zoom = self.draw_zoom(random)
        centre = size * (0.5 + random.uniform(-self.translate, self.translate, 2))
        return compose_tiles(tiles, corners, canvas, zoom, centre, size)

    @cached_property
    def _extra(self) -> ExtraTransforms:
        return ExtraTransforms(self.extra)


def mix_up(first: Sample, second: Sample, share: float) -> Sample:
    """Mixup for detection (Zhang et al., 2019; arXiv 1902.04103): blended pixels, and the labels of both."""
    return Sample(
        cv2.addWeighted(first.image, share, second.image, 1 - share, 0),
        np.concatenate([first.boxes, second.boxes]),
        np.concatenate([first.labels, second.labels]),
    )


def scale_hsv(image: np.ndarray, gains: np.ndarray) -> None:
    """Multiply hue, saturation and value in place. Hue wraps around, and the others saturate."""
    table = np.arange(256)[:, None] * gains
    table[:, 0] %= 180
    cv2.cvtColor(image, cv2.COLOR_RGB2HSV, dst=image)
    cv2.LUT(image, table.clip(0, 255).astype(np.uint8)[None], dst=image)
    cv2.cvtColor(image, cv2.COLOR_HSV2RGB, dst=image)
