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

    def __post_init__(self) -> None:
        for name in ("mosaic", "scale", "translate", "flip"):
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
        as_mosaic = epochs_left > self.close_mosaic and random.random() < self.mosaic
        sample = (cropper or self._whole_frames)(samples, index, size, as_mosaic, random)
        if any(self.hsv):
            scale_hsv(sample.image, 1 + random.uniform(-1, 1, 3) * self.hsv)
        if random.random() < self.flip:
            cv2.flip(sample.image, 1, dst=sample.image)
            sample.boxes[:, [0, 2]] = size - sample.boxes[:, [2, 0]]
        return self._extra(sample, random) if self.extra else sample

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
        zoom = 1 + random.uniform(-self.scale, self.scale)
        centre = size * (0.5 + random.uniform(-self.translate, self.translate, 2))
        return compose_tiles(tiles, corners, canvas, zoom, centre, size)

    @cached_property
    def _extra(self) -> ExtraTransforms:
        return ExtraTransforms(self.extra)


def scale_hsv(image: np.ndarray, gains: np.ndarray) -> None:
    """Multiply hue, saturation and value in place. Hue wraps around, and the others saturate."""
    table = np.arange(256)[:, None] * gains
    table[:, 0] %= 180
    cv2.cvtColor(image, cv2.COLOR_RGB2HSV, dst=image)
    cv2.LUT(image, table.clip(0, 255).astype(np.uint8)[None], dst=image)
    cv2.cvtColor(image, cv2.COLOR_HSV2RGB, dst=image)
