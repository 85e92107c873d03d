"""From a frame to a model's input and back, for validation, prediction and exports alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Detections, sizes
from openwater.data.images import GREY
from openwater.models.contract import COARSEST_STRIDE


class Placement(NamedTuple):
    """What an input shows of its frame."""

    region: tuple[float, ...]  # a box, in the frame's own pixels
    size: tuple[int, int]  # the (width, height) of that in the input, without padding
    flipped: bool = False
    pass_number: int = 0  # the inputs of one pass cover the frame together
    least_side: float = 0  # in the frame's pixels: a detection whose longer side is shorter does not count


def padded_size(width: int, height: int, margin: bool = True) -> tuple[int, int]:
    """The papers leave a margin of at least 8 px: 640×360 becomes 672×384, and without it 640×384."""
    spare = 16 if margin else 0
    padded_width, padded_height = (
        COARSEST_STRIDE * math.ceil((side + spare) / COARSEST_STRIDE) for side in (width, height)
    )
    return padded_width, padded_height


def letterbox(images: Sequence[np.ndarray], size: tuple[int, int]) -> Tensor:
    """Resized images, each centred on grey of `size` (width, height), as (B, H, W, 3) bytes."""
    batch = np.full((len(images), size[1], size[0], 3), GREY, np.uint8)
    for canvas, image in zip(batch, images, strict=True):
        height, width = image.shape[:2]
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
        canvas[top : top + height, left : left + width] = image
    return torch.from_numpy(batch)


def restore(found: Detections, placement: Placement, size: tuple[int, int]) -> Detections:
    """Detections in an input of `size` (width, height), in the pixels of the original frame."""
    left, top, right, bottom = placement.region
    shown, extent = torch.tensor(placement.size * 2), torch.tensor([right - left, bottom - top] * 2)
    boxes = (found.boxes.cpu() - (torch.tensor(size * 2) - shown) // 2) * extent / shown
    boxes = boxes.clamp(min=0).minimum(extent)
    if placement.flipped:
        boxes[:, [0, 2]] = extent[0] - boxes[:, [2, 0]]
    found = Detections(boxes + torch.tensor([left, top] * 2), found.scores.cpu(), found.labels.cpu())
    if placement.least_side:
        return Detections(*(values[sizes(boxes).amax(1) >= placement.least_side] for values in found))
    return found
