"""Anchor boxes, and boxes written as changes to them (Ren et al., 2015; arXiv 1506.01497)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from openwater.boxes import around, centres, sizes
from openwater.models.losses.anchors import Grid, anchor_points

MAX_GROWTH = math.log(1000 / 16)  # keeps the exponential of an untrained output finite


class AnchorShapes(NamedTuple):
    """At every anchor point, `steps` sizes per octave from `scale` strides up, each as 2:1, 1:1 and 1:2."""

    scale: float
    steps: int = 1

    @property
    def per_point(self) -> int:
        return 3 * self.steps

    @property
    def longest_side(self) -> float:
        """In strides."""
        return self.scale * 2 ** ((self.steps - 1) / self.steps) * math.sqrt(2)

    def boxes(self, grids: Sequence[Grid], device: torch.device) -> Tensor:
        """(A, 4), with the shapes of one point side by side."""
        side = self.scale * 2 ** (torch.arange(self.steps, device=device) / self.steps)
        stretch = 2 ** (torch.arange(-1, 2, device=device)[:, None] / 2)
        shapes = torch.stack([side / stretch, side * stretch], -1).view(-1, 2)
        points, strides = anchor_points(grids, device)
        return around(points[:, None], shapes * strides[:, None]).flatten(0, 1)


def to_deltas(boxes: Tensor, anchors: Tensor) -> Tensor:
    """(tx, ty, tw, th): the shift in the anchor's sides, and the logarithm of the growth."""
    shift = (centres(boxes) - centres(anchors)) / sizes(anchors)
    return torch.cat([shift, (sizes(boxes) / sizes(anchors)).log()], -1)


def from_deltas(deltas: Tensor, anchors: Tensor) -> Tensor:
    middles = centres(anchors) + deltas[..., :2] * sizes(anchors)
    return around(middles, deltas[..., 2:].clamp(max=MAX_GROWTH).exp() * sizes(anchors))
