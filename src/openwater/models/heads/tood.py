"""TOOD's task-aligned head and learning (Feng et al., 2021; arXiv 2108.07755)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from openwater.boxes import EPSILON, Targets
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.shared import (
    MAX_EXPONENT,
    RARE,
    SharedHead,
    box_map,
    cell_centres,
    group_norm_layer,
    head_conv,
    per_anchor,
    sample_at,
)
from openwater.models.losses.anchors import Grid, anchor_points, ignored_points
from openwater.models.losses.assigner import PlainIoUAssigner, TaskAlignedAssigner, can_be_assigned
from openwater.models.losses.box import GIoULoss, mean_box_loss
from openwater.models.losses.calling import check_box_loss
from openwater.models.losses.matching import ATSSAssigner, Matches, strongest_claims
from openwater.models.losses.quality import quality_focal_loss


class ToodOutputs(NamedTuple):
    boxes: Tensor  # (B, A, 4) in pixels
    log_scores: Tensor  # (B, A, K)
    grids: list[Grid]


class _Phase(NamedTuple):
    """What one assignment asks of the boxes, and its class loss."""

    truth: Tensor  # (B, A, 4)
    is_positive: Tensor  # (B, A)
    weights: Tensor  # (B, A)
    class_loss: Tensor

    @classmethod
    def of(cls, matches: Matches, weights: Tensor, focal: Tensor, total: Tensor) -> "_Phase":
        class_loss = (focal.sum(2) * matches.is_counted).sum() / total.clamp(min=1)
        return cls(matches.boxes, matches.is_positive, weights, class_loss)


class TaskFeatures(nn.Module):
    """Layer attention: a task weighs each of the stacked layers, and reduces them to one map."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        hidden = max(width // 8, 1)
        self.attention = nn.Sequential(
            head_conv(depth * width, hidden, 1, std=0.001),
            nn.ReLU(),
            head_conv(hidden, depth, 1, std=0.001),
            nn.Sigmoid(),
        )
        self.reduce = group_norm_layer(depth * width, width, 1)

    def forward(self, stack: Tensor) -> Tensor:
        weights = self.attention(stack.mean((2, 3), keepdim=True))  # (B, depth, 1, 1)
        layers = stack.unflatten(1, (weights.shape[1], -1))
        return self.reduce((layers * weights[:, :, None]).flatten(1, 2))


class ToodHead(SharedHead):
    """ATSS assigns for the first `atss_epochs`, while the predictions are too poor to be ranked."""

    is_task_aligned: Tensor

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        depth: int = 6,
        atss_epochs: int = 4,
        initial_assigner: ATSSAssigner | None = None,
        assigner: TaskAlignedAssigner | None = None,
        box_loss: nn.Module | None = None,
        box_gain: float = 2.0,
        nms_iou: float = 0.6,
    ) -> None:
        super().__init__(in_channels, nms_iou)
        self.atss_epochs, self.box_gain = atss_epochs, box_gain
        self.initial_assigner = initial_assigner or ATSSAssigner()
        self.assigner = assigner or PlainIoUAssigner(top_k=13, score_power=1)
        self.box_loss = box_loss or GIoULoss()
        self.register_buffer("is_task_aligned", torch.tensor(atss_epochs <= 0), persistent=False)

        width, hidden = self.width, max(self.width // 4, 1)
        self.layers = nn.ModuleList(group_norm_layer(width, width) for _ in range(depth))
        self.class_features, self.box_features = TaskFeatures(width, depth), TaskFeatures(width, depth)
        self.classes, self.distances = head_conv(width, num_classes, bias=RARE), head_conv(width, 4)
        self.scales = nn.Parameter(torch.ones(len(self.levels)))
        self.probability = nn.Sequential(
            head_conv(depth * width, hidden, 1), nn.ReLU(), head_conv(hidden, 1, bias=RARE)
        )
        self.offsets = nn.Sequential(
            head_conv(depth * width, hidden, 1, std=0.001), nn.ReLU(), head_conv(hidden, 8, std=0.001)
        )

    def begin_epoch(self, epoch: int, epochs: int) -> None:
        self.is_task_aligned.fill_(epoch >= self.atss_epochs)

    def forward(self, features: Pyramid) -> ToodOutputs:
        maps, grids = self.adapt(features)
        boxes, log_scores = [], []
        for position, (x, grid) in enumerate(zip(maps, grids, strict=True)):
            stack = torch.cat([x := layer(x) for layer in self.layers], 1)
            # The score is √(P·M). As a softplus, its logarithm stays exact in every runtime.
            p, m = self.classes(self.class_features(stack)).float(), self.probability(stack).float()
            log_scores.append(-(F.softplus(-p) + F.softplus(-m)) / 2)

            exponents = self.distances(self.box_features(stack)).float().clamp(max=MAX_EXPONENT)
            own = box_map(self.scales[position] * exponents.exp() * grid.stride, grid)
            boxes.append(aligned_boxes(own, self.offsets(stack).float(), grid))
        return ToodOutputs(per_anchor(boxes, 4), per_anchor(log_scores, self.classes.out_channels), grids)

    def decode(self, outputs: ToodOutputs) -> tuple[Tensor, Tensor]:
        return outputs.boxes, outputs.log_scores.exp()

    def class_parameters(self) -> list[nn.Parameter]:
        return list(self.classes.parameters())

    def check_losses(self) -> None:
        check_box_loss(self.box_loss)

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return can_be_assigned(self.assigner, boxes, labels, grids, self.classes.out_channels)

    def loss(self, outputs: ToodOutputs, targets: Targets) -> dict[str, Tensor]:
        log_scores = outputs.log_scores.clamp(max=-EPSILON)
        logits = log_scores - (-log_scores.expm1()).log()
        # Both are computed, so that a captured step serves either phase. The box loss sees only one.
        initial = self._initial_phase(logits, outputs.grids, targets)
        aligned = self._aligned_phase(outputs.boxes, logits, outputs.grids, targets)
        truth, is_positive, weights, class_loss = (
            late.where(self.is_task_aligned, early) for early, late in zip(initial, aligned, strict=True)
        )
        box_loss = mean_box_loss(self.box_loss, outputs.boxes, truth, is_positive, weights)
        return {"box": self.box_gain * box_loss, "class": class_loss}

    def _initial_phase(self, logits: Tensor, grids: list[Grid], targets: Targets) -> _Phase:
        matches = self.initial_assigner(grids, targets)
        focal = sigmoid_focal_loss(logits, matches.one_hot(logits.shape[2]), alpha=0.25, gamma=2)
        weights = centreness(anchor_points(grids, logits.device)[0], matches.boxes).where(
            matches.is_positive, 0
        )
        return _Phase.of(matches, weights, focal, matches.is_positive.sum())

    def _aligned_phase(self, boxes: Tensor, logits: Tensor, grids: list[Grid], targets: Targets) -> _Phase:
        anchors, quality, is_positive = self.assigner(boxes, logits, grids, targets)
        owners = strongest_claims(anchors, is_positive.float(), boxes.shape[1])
        matches = Matches.of(owners, ignored_points(targets, grids), targets)
        alignment = quality.new_zeros(owners.shape).scatter_add(1, anchors.flatten(1), quality.flatten(1))
        focal = quality_focal_loss(logits, alignment[..., None] * matches.one_hot(logits.shape[2]))
        return _Phase.of(matches, alignment, focal, alignment.sum())


def aligned_boxes(boxes: Tensor, offsets: Tensor, grid: Grid) -> Tensor:
    """Each side of `boxes` (B, 4, H, W) is read at its own (x, y) of `offsets` (B, 8, H, W), in cells."""
    places = cell_centres(grid, boxes.device) + grid.stride * offsets.unflatten(1, (4, 2)).flatten(0, 1)
    sides = sample_at(boxes.flatten(0, 1)[:, None], places[:, 0], places[:, 1], grid, "border").view_as(boxes)
    is_inside_out = (sides[:, :1] > sides[:, 2:3]) | (sides[:, 1:2] > sides[:, 3:])
    return boxes.where(is_inside_out, sides)


def centreness(points: Tensor, boxes: Tensor) -> Tensor:
    """FCOS's: 1 for a point at its box's centre, and 0 at an edge."""
    before, after = points - boxes[..., :2], boxes[..., 2:] - points
    return (torch.minimum(before, after) / torch.maximum(before, after)).prod(-1).sqrt()
