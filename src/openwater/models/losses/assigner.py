"""Task-aligned assignment (TOOD; Feng et al., 2021), as YOLOv8 and YOLO11 use it.

Shapes depend only on the inputs' shapes, and nothing is read back from the device. Work and memory
grow with the anchors that lie inside objects, not with objects × anchors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from openwater.boxes import Targets, around, centres, complete_iou, iou, sizes, wasserstein_similarity
from openwater.models.losses.anchors import Grid, inside_pairs

ANCHORS_AT_ONCE = 2**19


class Assignment(NamedTuple):
    """The positives of each object. Unused places have a quality of 0."""

    anchors: Tensor  # (B, M, k)
    quality: Tensor  # (B, M, k): the target for the object's class
    is_positive: Tensor  # (B, M, k)


@dataclass
class TaskAlignedAssigner:
    """`min_side` widens smaller boxes, in pixels, when picking candidates. The papers do not."""

    top_k: int = 10
    score_power: float = 0.5
    overlap_power: float = 6.0
    min_side: float = 0.0
    # An object whose best candidate is below this fades from the loss.
    least_alignment: ClassVar[float] = 1e-9

    @torch.no_grad()
    def __call__(self, boxes: Tensor, logits: Tensor, grids: Sequence[Grid], targets: Targets) -> Assignment:
        """Predicted boxes are (B, A, 4) and class logits (B, A, K)."""
        batch, slots = targets.labels.shape
        objects, labels = targets.boxes.flatten(0, 1), targets.labels.flatten()
        reach = self.reach(objects, grids) * (labels >= 0)[:, None]
        counts, owner, anchor = inside_pairs(reach, grids, self._capacity(targets, grids))

        known = owner.clamp(max=len(objects) - 1)
        image = known // slots
        overlap = self.overlap(boxes[image, anchor], objects[known])
        score = logits[image, anchor, labels[known].clamp(min=0)].sigmoid()
        alignment = score**self.score_power * overlap**self.overlap_power

        # Sorted by object and then by falling alignment, each object's best candidates start its run.
        order = ((owner << 32) - _ordered_bits(alignment)).argsort(stable=True)
        rank = torch.arange(self.top_k, device=boxes.device)
        best = order[((counts.cumsum(0) - counts)[:, None] + rank).clamp(max=len(order) - 1)]
        anchor, overlap, alignment = (values[best].view(batch, -1) for values in (anchor, overlap, alignment))
        kept = (rank < counts[:, None]).view(batch, -1)

        # A contested anchor goes to the object that it overlaps most, and in a tie to the first.
        claim = (_ordered_bits(overlap) << 32) + torch.arange(kept.shape[1], 0, -1, device=boxes.device)
        claim = claim * kept
        strongest = claim.new_zeros(boxes.shape[:2]).scatter_reduce(1, anchor, claim, "amax")
        kept = kept & (strongest.gather(1, anchor) == claim)

        overlap, alignment = ((values * kept).view(batch, slots, -1) for values in (overlap, alignment))
        quality = (
            alignment
            * overlap.amax(2, keepdim=True)
            / (alignment.amax(2, keepdim=True) + self.least_alignment)
        )
        return Assignment(anchor.view_as(quality), quality, kept.view_as(quality))

    def overlap(self, predicted: Tensor, objects: Tensor) -> Tensor:
        return complete_iou(predicted, objects).clamp(min=0)

    def reach(self, boxes: Tensor, grids: Sequence[Grid]) -> Tensor:
        """The anchors inside these are the candidates. No side grows by more than `growth`."""
        return around(centres(boxes), sizes(boxes).clamp(min=self.min_side)) if self.min_side else boxes

    def growth(self, grids: Sequence[Grid]) -> float:
        return self.min_side

    def _capacity(self, targets: Targets, grids: Sequence[Grid]) -> int:
        """At stride s, a box of side m holds ((m + growth)/s + 1)² ≤ 2(m/s)² + 2(growth/s + 1)²."""
        objects, growth = targets.labels.numel(), self.growth(grids)
        return sum(
            math.ceil(2 * targets.footprint / grid.stride**2 + 2 * objects * (growth / grid.stride + 1) ** 2)
            for grid in grids
        )


class PlainIoUAssigner(TaskAlignedAssigner):
    """Ranks candidates by IoU, where YOLOv8 uses CIoU."""

    def overlap(self, predicted: Tensor, objects: Tensor) -> Tensor:
        return iou(predicted, objects)


@dataclass
class TinyObjectAssigner(TaskAlignedAssigner):
    """Every object has candidates, however small it is, and however far off their boxes still are.

    A box reaches just over half a cell of the finest level beyond each side, so it holds a centre, and a box
    that contains another has all of its candidates. They are ranked by the greater of CIoU and NWD.
    """

    scale: float = 12.8  # NWD's, in pixels
    least_alignment: ClassVar[float] = 1e-37

    def overlap(self, predicted: Tensor, objects: Tensor) -> Tensor:
        return complete_iou(predicted, objects).maximum(
            wasserstein_similarity(predicted, objects, self.scale)
        )

    def reach(self, boxes: Tensor, grids: Sequence[Grid]) -> Tensor:
        margin = self.growth(grids) / 2
        return torch.cat([boxes[:, :2] - margin, boxes[:, 2:] + margin], -1)

    def growth(self, grids: Sequence[Grid]) -> float:
        return max(min(grid.stride for grid in grids) + 0.01, self.min_side)


@torch.no_grad()
def can_be_assigned(
    assigner: TaskAlignedAssigner, boxes: Tensor, labels: Tensor, grids: Sequence[Grid], num_classes: int
) -> Tensor:
    """Whether each object (N, 4), alone in an image, would have a positive."""
    if type(assigner).__call__ is TaskAlignedAssigner.__call__:  # any candidate will do
        return inside_pairs(assigner.reach(boxes, grids), grids, 1)[0] > 0
    # An assigner with rules of its own is asked, with every anchor predicting the object exactly.
    anchors, found = sum(grid.rows * grid.columns for grid in grids), []
    images = max(ANCHORS_AT_ONCE // anchors, 1)
    for own, classes in zip(boxes[:, None].split(images), labels[:, None].split(images), strict=True):
        targets = Targets(own, classes, math.ceil(sizes(own).amax(2).square().sum()))
        logits = own.new_zeros(len(own), anchors, num_classes)
        _, _, is_positive = assigner(own.repeat(1, anchors, 1), logits, grids, targets)
        found.append(is_positive.flatten(1).any(1))
    return torch.cat(found)


def _ordered_bits(values: Tensor) -> Tensor:
    """Integers below 2³¹ in the same order as these non-negative floats."""
    return values.abs().view(torch.int32).long()
