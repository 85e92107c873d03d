"""YOLOX's decoupled head (Ge et al., 2021; arXiv 2107.08430)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Detections, Targets, around, centres, iou, sizes
from openwater.models.blocks.conv import ConvNorm
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.nms import SuppressingHead
from openwater.models.heads.shared import MAX_EXPONENT, RARE, per_anchor
from openwater.models.losses.anchors import Grid, anchor_points, ignored_points
from openwater.models.losses.calling import check_class_loss
from openwater.models.losses.simota import match_points, positive_class_losses


class YoloxOutputs(NamedTuple):
    boxes: Tensor  # (B, A, 4): the centre from the cell's corner and the log of the size, in strides
    objectness: Tensor  # (B, A) logits
    classes: Tensor  # (B, A, K) logits
    grids: list[Grid]


class _Level(nn.Module):
    def __init__(self, in_channels: int, width: int, num_classes: int) -> None:
        super().__init__()
        self.stem = ConvNorm(in_channels, width)
        self.box_tower, self.class_tower = (
            nn.Sequential(ConvNorm(width, width, 3), ConvNorm(width, width, 3)) for _ in range(2)
        )
        self.box_and_objectness, self.classes = nn.Conv2d(width, 5, 1), nn.Conv2d(width, num_classes, 1)
        assert self.box_and_objectness.bias is not None
        assert self.classes.bias is not None
        nn.init.constant_(self.box_and_objectness.bias[4:], RARE)
        nn.init.constant_(self.classes.bias, RARE)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        return torch.cat([self.box_and_objectness(self.box_tower(x)), self.classes(self.class_tower(x))], 1)


class YoloxHead(SuppressingHead):
    """As wide as its finest input. An L1 loss on the raw boxes joins in for the last `l1_epochs`."""

    l1_gain: Tensor

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        class_loss: nn.Module | None = None,
        box_gain: float = 5.0,
        l1_epochs: int = 15,
        nms_iou: float = 0.65,
    ) -> None:
        super().__init__()
        self.levels, self.num_classes, self.class_loss = sorted(in_channels), num_classes, class_loss
        self.box_gain, self.l1_epochs, self.nms_iou = box_gain, l1_epochs, nms_iou
        width = class_width or in_channels[self.levels[0]]
        self.branches = nn.ModuleList(_Level(in_channels[level], width, num_classes) for level in self.levels)
        self.register_buffer("l1_gain", torch.zeros(()), persistent=False)

    def begin_epoch(self, epoch: int, epochs: int) -> None:
        self.l1_gain.fill_(epochs - epoch <= self.l1_epochs)

    def forward(self, features: Pyramid) -> YoloxOutputs:
        maps = [branch(features[level]) for level, branch in zip(self.levels, self.branches, strict=True)]
        raw = per_anchor(maps, maps[0].shape[1])
        grids = [Grid(2**level, *features[level].shape[2:]) for level in self.levels]
        return YoloxOutputs(raw[..., :4], raw[..., 4], raw[..., 5:], grids)

    def decode(self, outputs: YoloxOutputs) -> tuple[Tensor, Tensor]:
        points, strides = anchor_points(outputs.grids, outputs.boxes.device)
        offsets, log_sizes = outputs.boxes.float().chunk(2, 2)
        centre = points + (offsets - 0.5) * strides
        scores = outputs.objectness.float().sigmoid()[..., None] * outputs.classes.float().sigmoid()
        return around(centre, log_sizes.clamp(max=MAX_EXPONENT).exp() * strides), scores

    def select(self, boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> list[Detections]:
        """Each cell offers only its best class."""
        best, labels = scores.max(2, keepdim=True)
        return super().select(boxes, torch.zeros_like(scores).scatter(2, labels, best), min_score, limit)

    def class_parameters(self) -> list[nn.Parameter]:
        return [one for branch in self.branches for one in branch.get_submodule("classes").parameters()]

    def check_losses(self) -> None:
        if self.class_loss is not None:
            check_class_loss(self.class_loss, self.num_classes)

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return torch.ones_like(labels, dtype=torch.bool)  # the points near a centre are always candidates

    def loss(self, outputs: YoloxOutputs, targets: Targets) -> dict[str, Tensor]:
        boxes, scores = self.decode(outputs)
        points, strides = anchor_points(outputs.grids, boxes.device)
        is_positive, truth, labels, overlap = match_points(boxes, scores, points, strides, targets)
        is_counted = is_positive | ~ignored_points(targets, outputs.grids)

        objectness = F.binary_cross_entropy_with_logits(
            outputs.objectness.float(), is_positive.float(), reduction="none"
        )
        raw_truth = torch.cat(
            [(centres(truth) - points) / strides + 0.5, (sizes(truth) / strides + 1e-8).log()], 2
        )
        terms = {
            "box": self.box_gain * (1 - iou(boxes, truth).square()) * is_positive,
            "objectness": objectness * is_counted,
            "class": positive_class_losses(
                self.class_loss, outputs.classes.float(), labels, is_positive, overlap
            ),
            "l1": self.l1_gain * (outputs.boxes.float() - raw_truth).abs().sum(2) * is_positive,
        }
        positives = is_positive.sum().clamp(min=1)
        return {name: term.sum() / positives for name, term in terms.items()}
