"""Assigning objects to anchors by geometry alone.

By IoU thresholds: Ren et al., 2015 (arXiv 1506.01497). ATSS: Zhang et al., 2020 (arXiv 1912.02424).
Each object looks only at the anchors around it. Shapes are static, and nothing is read from the device.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from openwater.boxes import Targets, around, centres, contains, iou
from openwater.errors import OpenwaterError
from openwater.models.losses.anchor_boxes import AnchorShapes
from openwater.models.losses.anchors import Grid, anchor_points, cells_around, ignored_points

TIE = 1 - 1e-4  # overlaps this close differ only by rounding


class Matches(NamedTuple):
    """What each anchor should predict. `boxes` and `labels` have a meaning only at positives."""

    boxes: Tensor  # (B, A, 4)
    labels: Tensor  # (B, A)
    is_positive: Tensor  # (B, A)
    is_counted: Tensor  # (B, A): a positive, or background

    @classmethod
    def of(cls, owners: Tensor, is_spared: Tensor, targets: Targets) -> "Matches":
        """`owners` (B, A) holds each anchor's object or −1. Spared anchors are never background."""
        is_positive, known = owners >= 0, owners.clamp(min=0)
        boxes = targets.boxes.gather(1, known[..., None].expand(-1, -1, 4))
        return cls(boxes, targets.labels.gather(1, known), is_positive, is_positive | ~is_spared)

    def one_hot(self, num_classes: int) -> Tensor:
        """(B, A, K), all 0 except at positives."""
        classes = torch.arange(num_classes, device=self.labels.device)
        return ((self.labels[..., None] == classes) & self.is_positive[..., None]).float()


def ignored_boxes(boxes: Tensor, regions: Tensor, labels: Tensor) -> Tensor:
    """Which boxes (…, N) are centred in an ignore region, as is any that lies mostly in one or matches it."""
    inside = contains(regions[..., None, :, :], centres(boxes)[..., None, :])
    return (inside & (labels < 0)[..., None, :]).any(-1)


def strongest_claims(anchors: Tensor, claims: Tensor, count: int) -> Tensor:
    """Objects lay `claims` on `anchors`, both (B, M, N). Returns the owner of all `count` anchors, or −1.

    A claim of 0 is none, and a tie goes to the first object.
    """
    batch, slots, _ = anchors.shape
    objects = torch.arange(slots, device=anchors.device)[:, None].expand_as(anchors).flatten(1)
    anchors, claims = anchors.flatten(1), claims.flatten(1)
    strongest = claims.new_zeros(batch, count).scatter_reduce(1, anchors, claims, "amax")
    winners = objects.where((claims > 0) & (claims == strongest.gather(1, anchors)), slots)
    owners = anchors.new_full((batch, count), slots).scatter_reduce(1, anchors, winners, "amin")
    return owners.where(owners < slots, -1)


@dataclass
class MaxIoUAssigner:
    """Anchors from `positive_iou` up are positive, and those below `background_iou` are background.

    Each object also takes its best anchors, if they reach `least_iou`.
    """

    positive_iou: float = 0.5
    background_iou: float = 0.4
    least_iou: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.background_iou <= self.positive_iou:
            raise OpenwaterError("An assigner's background_iou is above 0, and at most its positive_iou.")

    @torch.no_grad()
    def __call__(self, shapes: AnchorShapes, grids: Sequence[Grid], targets: Targets) -> Matches:
        anchors = shapes.boxes(grids, targets.boxes.device)
        cells, owners, highest = self._cells(shapes, grids, targets.boxes), [], []
        for own, boxes, labels in zip(cells, targets.boxes, targets.labels, strict=True):  # to bound memory
            near, overlap, claims = self._claims(shapes, anchors, own, boxes)
            claims = claims * (labels >= 0)[:, None]
            owners.append(strongest_claims(near[None], claims[None], len(anchors)))
            highest.append(
                overlap.new_zeros(len(anchors)).scatter_reduce(0, near.flatten(), overlap.flatten(), "amax")
            )
        is_ignored = ignored_points(targets, grids)[..., None].expand(-1, -1, shapes.per_point).flatten(1)
        is_spared = is_ignored | (torch.stack(highest) >= self.background_iou)
        matches = Matches.of(torch.cat(owners), is_spared, targets)
        # Elsewhere the anchor itself, so that no target is the logarithm of an empty box.
        return matches._replace(boxes=matches.boxes.where(matches.is_positive[..., None], anchors))

    def reaches(self, shapes: AnchorShapes, grids: Sequence[Grid], boxes: Tensor) -> Tensor:
        """Whether each object (N, 4) claims an anchor."""
        anchors = shapes.boxes(grids, boxes.device)
        claims = (
            self._claims(shapes, anchors, self._cells(shapes, grids, own), own)[2] for own in boxes.split(64)
        )
        return torch.cat([own.amax(1) > 0 for own in claims])

    def _cells(self, shapes: AnchorShapes, grids: Sequence[Grid], boxes: Tensor) -> Tensor:
        # An anchor w cells long has an IoU of t with a box only within a span of w(1 − t)/t cells,
        # and holds a smaller box only within a span of w.
        span = math.ceil(shapes.longest_side * max(1 / self.background_iou - 1, 1)) + 1
        return torch.cat(cells_around(centres(boxes), grids, span), -1)

    def _claims(
        self, shapes: AnchorShapes, anchors: Tensor, cells: Tensor, boxes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The anchors (M, N) in each object's `cells`, their IoU with it, and that IoU if it claims one."""
        each_shape = torch.arange(shapes.per_point, device=cells.device)
        near = (cells[..., None] * shapes.per_point + each_shape).flatten(1)
        overlap = iou(anchors[near], boxes[:, None])
        is_best = (overlap >= TIE * overlap.amax(1, keepdim=True)) & (overlap >= self.least_iou)
        return near, overlap, overlap * (is_best | (overlap >= self.positive_iou))


@dataclass
class ATSSAssigner:
    """An object's candidates are its `top_k` nearest points of each level, as squares of `scale` strides.

    Those inside it whose IoU reaches the candidates' mean plus their standard deviation are positive.
    """

    top_k: int = 9
    scale: float = 8.0

    @torch.no_grad()
    def __call__(self, grids: Sequence[Grid], targets: Targets) -> Matches:
        candidates, claims = self._claims(grids, targets.boxes)
        count = sum(grid.rows * grid.columns for grid in grids)
        owners = strongest_claims(candidates, claims * (targets.labels >= 0)[..., None], count)
        return Matches.of(owners, ignored_points(targets, grids), targets)

    def reaches(self, grids: Sequence[Grid], boxes: Tensor) -> Tensor:
        """Whether each object (N, 4) claims a point."""
        return self._claims(grids, boxes[None])[1][0].amax(1) > 0

    def _claims(self, grids: Sequence[Grid], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Each object's candidates (B, M, N), and its IoU with those that it claims."""
        points, strides = anchor_points(grids, boxes.device)
        objects, nearest = boxes[:, :, None], []
        for cells in cells_around(centres(boxes), grids, self.top_k):
            distances = (points[cells] - centres(objects)).square().sum(-1)
            nearest.append(cells.gather(2, distances.argsort(stable=True)[..., : self.top_k]))
        candidates = torch.cat(nearest, 2)

        overlap = iou(around(points, self.scale * strides)[candidates], objects)
        threshold = overlap.mean(2, keepdim=True) + overlap.std(2, keepdim=True)
        # With one or two levels, the candidates that tie for best can all fall short of that.
        threshold = threshold.fmin(overlap.amax(2, keepdim=True))
        return candidates, overlap * ((overlap >= TIE * threshold) & contains(objects, points[candidates]))
