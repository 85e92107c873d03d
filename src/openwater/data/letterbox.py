"""From a frame to a model's input and back, for validation, prediction and exports alike."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Detections
from openwater.data.images import GREY, fitted_size
from openwater.models.contract import COARSEST_STRIDE


def padded_size(width: int, height: int) -> tuple[int, int]:
    """The papers leave at least 8 px around a frame: 640×360 becomes 672×384."""
    padded_width, padded_height = (
        COARSEST_STRIDE * math.ceil(side / COARSEST_STRIDE + 0.5) for side in (width, height)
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


def as_input(images: Tensor) -> Tensor:
    """(B, H, W, 3) bytes as a model takes them: (B, 3, H, W) in [0, 1], channels-last in memory."""
    return images.permute(0, 3, 1, 2) / 255


def restore(
    found: Detections, original: tuple[int, int], long_side: int, size: tuple[int, int]
) -> Detections:
    """Detections in an input of `size`, in the pixels of the original frame. Sizes are (width, height)."""
    fitted, frame = torch.tensor(fitted_size(*original, long_side) * 2), torch.tensor(original * 2)
    boxes = (found.boxes.cpu() - (torch.tensor(size * 2) - fitted) // 2) * frame / fitted
    return Detections(boxes.clamp(min=0).minimum(frame), found.scores.cpu(), found.labels.cpu())
