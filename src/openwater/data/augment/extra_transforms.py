"""The one place that talks to albumentations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from openwater.data.augment.mosaic import compose_tiles
from openwater.data.samples import Sample
from openwater.errors import OpenwaterError


class ExtraTransforms:
    """Runs a list of transforms with randomness that comes from the caller alone."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        import albumentations  # slow to import, and most runs do without it

        self.pipeline = albumentations.Compose(list(transforms))
        # Naming boxes to a pipeline that never moves them draws a warning, and costs time.
        self.moves_boxes = "bboxes" in self.pipeline.available_keys
        if self.moves_boxes:
            boxes = albumentations.BboxParams("pascal_voc", clip=True, filter_invalid_bboxes=True)
            self.pipeline = albumentations.Compose(list(transforms), bbox_params=boxes)

    def __call__(self, sample: Sample, random: np.random.Generator) -> Sample:
        self.pipeline.set_random_seed(int(random.integers(2**31)))
        if self.moves_boxes:
            rows = np.column_stack([sample.boxes, sample.labels]).astype(np.float32)
            changed = self.pipeline(image=sample.image, bboxes=rows)
            rows = np.reshape(changed["bboxes"], (-1, 5))
            result = Sample(changed["image"], rows[:, :4].astype(np.float32), rows[:, 4].astype(np.int64))
        else:
            result = sample._replace(image=self.pipeline(image=sample.image)["image"])
        if (
            not isinstance(result.image, np.ndarray)
            or result.image.dtype != np.uint8
            or result.image.shape[2:] != (3,)
        ):
            raise OpenwaterError(
                "augmentation.extra must keep images as RGB bytes: leave out Normalize and ToTensor."
            )
        return result if result.image.shape == sample.image.shape else _fitted(result, len(sample.image))


def _fitted(sample: Sample, size: int) -> Sample:
    """A cropped or resized image, brought back to the size of the batch."""
    sides = np.array(sample.image.shape[1::-1])
    long_side = int(sides.max())
    return compose_tiles(
        [sample], [(long_side - sides) // 2], long_side, size / long_side, np.full(2, size / 2), size
    )
