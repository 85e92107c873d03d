"""Box geometry, in one convention.

A box is (left, top, right, bottom) in pixels. Coordinates are continuous: pixel (0, 0) covers
(0, 0, 1, 1). Functions on tensors broadcast, so `iou(a[:, None], b[None])` gives every pair.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

EPSILON = 1e-7


class Detections(NamedTuple):
    """What was found in one image, best first."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,)
    labels: Tensor  # (N,) class indices


class Targets(NamedTuple):
    """The labels of a batch, padded to a static shape.

    A negative label marks a region that is neither object nor background. Padding is such a region,
    with no area. `footprint` is at least the sum over the batch's objects of their longer side squared:
    known on the host, it lets a loss size its buffers without reading from the device.
    """

    boxes: Tensor  # (B, M, 4)
    labels: Tensor  # (B, M)
    footprint: int


def sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def around(middles: Tensor, sides: Tensor) -> Tensor:
    return torch.cat([middles - sides / 2, middles + sides / 2], -1)


def contains(boxes: Tensor, points: Tensor) -> Tensor:
    return ((boxes[..., :2] < points) & (points < boxes[..., 2:])).all(-1)


def enclosing_sizes(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])


def area(boxes: Tensor) -> Tensor:
    width, height = sizes(boxes).unbind(-1)
    return width * height


def intersection(a: Tensor, b: Tensor) -> Tensor:
    overlap = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    width, height = overlap.clamp(min=0).unbind(-1)
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared + EPSILON)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU − ρ²/c² − αv (Zheng et al., 2020), with α constant in the gradient."""
    overlap = iou(a, b)
    distance = (centres(a) - centres(b)).square().sum(-1) / (enclosing_sizes(a, b).square().sum(-1) + EPSILON)
    v = 4 / math.pi**2 * (_aspect_angle(a) - _aspect_angle(b)).square()
    alpha = (v / (1 - overlap + v + EPSILON)).detach()
    return overlap - distance - alpha * v


def wasserstein_similarity(a: Tensor, b: Tensor, scale: float) -> Tensor:
    """NWD (Wang et al., 2021): exp(−W₂/scale) of the boxes' Gaussians. Unlike IoU, it needs no overlap."""
    squared = (centres(a) - centres(b)).square().sum(-1) + ((sizes(a) - sizes(b)) / 2).square().sum(-1)
    return torch.exp(-(squared + EPSILON).sqrt() / scale)


def _aspect_angle(boxes: Tensor) -> Tensor:
    width, height = sizes(boxes).unbind(-1)
    return torch.atan(width / (height + EPSILON))
