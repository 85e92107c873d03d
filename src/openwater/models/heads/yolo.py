"""The anchor-free head of YOLOv8 and YOLO11, which predicts each side of a box as a distribution."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Detections, Targets
from openwater.models.blocks.conv import ConvNorm, SeparableConv
from openwater.models.contract import Channels, Head, Pyramid
from openwater.models.heads.nms import suppress
from openwater.models.losses.anchors import Grid, anchor_points, covered
from openwater.models.losses.assigner import TaskAlignedAssigner
from openwater.models.losses.box import CIoULoss, distribution_focal_loss

BINS = 16


class YoloOutputs(NamedTuple):
    sides: Tensor  # (B, A, 4, BINS): logits of the distance to the left, top, right and bottom, in strides
    classes: Tensor  # (B, A, K) logits
    grids: list[Grid]


class YoloHead(Head):
    """`separable` gives YOLO11's lighter class branch."""

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        separable: bool = False,
        assigner: TaskAlignedAssigner | None = None,
        box_loss: nn.Module | None = None,
        box_gain: float = 7.5,
        class_gain: float = 0.5,
        dfl_gain: float = 1.5,
        nms_iou: float = 0.7,
    ) -> None:
        super().__init__()
        self.levels = sorted(in_channels)
        self.assigner = assigner or TaskAlignedAssigner()
        self.box_loss = box_loss or CIoULoss()
        self.box_gain, self.class_gain, self.dfl_gain = box_gain, class_gain, dfl_gain
        self.nms_iou = nms_iou

        finest = in_channels[self.levels[0]]
        box_width = max(4 * BINS, finest // 4)
        class_width = max(class_width or finest, min(num_classes, 100))
        class_layer = SeparableConv if separable else _dense_layer
        self.box_branches, self.class_branches = nn.ModuleList(), nn.ModuleList()
        for level in self.levels:
            prior = math.log(5 / num_classes / (640 / 2**level) ** 2)  # five objects in a 640 px image
            self.box_branches.append(_branch(_dense_layer, in_channels[level], box_width, 4 * BINS, bias=1.0))
            self.class_branches.append(
                _branch(class_layer, in_channels[level], class_width, num_classes, prior)
            )

    def forward(self, features: Pyramid) -> YoloOutputs:
        def per_anchor(branches: nn.ModuleList) -> Tensor:
            maps = [branch(features[level]) for level, branch in zip(self.levels, branches, strict=True)]
            return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], 1)

        grids = [Grid(2**level, *features[level].shape[2:]) for level in self.levels]
        sides = per_anchor(self.box_branches).unflatten(2, (4, BINS))
        return YoloOutputs(sides, per_anchor(self.class_branches), grids)

    def decode(self, outputs: YoloOutputs) -> tuple[Tensor, Tensor]:
        points, strides = anchor_points(outputs.grids, outputs.sides.device)
        return _boxes(outputs.sides.float(), points, strides), outputs.classes.float().sigmoid()

    def select(self, boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> list[Detections]:
        return [suppress(*image, min_score, limit, self.nms_iou) for image in zip(boxes, scores, strict=True)]

    def class_parameters(self) -> list[nn.Parameter]:
        return [
            parameter for branch in self.class_branches for parameter in [*branch.children()][-1].parameters()
        ]

    def loss(self, outputs: YoloOutputs, targets: Targets) -> dict[str, Tensor]:
        logits = outputs.classes.float()
        points, strides = anchor_points(outputs.grids, logits.device)
        everywhere = _boxes(outputs.sides.detach().float(), points, strides)
        anchors, quality, is_positive = self.assigner(everywhere, logits, outputs.grids, targets)
        total = quality.sum().clamp(min=1)

        # Cross-entropy against a target q is softplus(x) − q·x, and q is 0 except at positives.
        is_ignored = covered(targets.boxes * (targets.labels < 0)[..., None], outputs.grids)
        positives = torch.zeros_like(logits[..., 0]).scatter_add(
            1, anchors.flatten(1), is_positive.flatten(1).float()
        )
        is_counted = ~is_ignored | (positives > 0)
        own_class = anchors * logits.shape[2] + targets.labels.clamp(min=0)[..., None]
        own_logits = logits.flatten(1).gather(1, own_class.flatten(1))
        class_loss = (F.softplus(logits).sum(2) * is_counted).sum() - (quality.flatten(1) * own_logits).sum()

        chosen = anchors.flatten(1)[..., None, None].expand(-1, -1, 4, BINS)
        sides = outputs.sides.gather(1, chosen).float().unflatten(1, anchors.shape[1:])  # (B, M, k, 4, BINS)
        points, strides = points[anchors], strides[anchors]
        # Unused places weigh nothing, but get a real box so that no box loss turns them into NaN.
        stand_in = torch.cat([points - strides, points + strides], -1)
        truth = torch.where(is_positive[..., None], targets.boxes[:, :, None], stand_in)
        distances = torch.cat([points - truth[..., :2], truth[..., 2:] - points], -1) / strides
        return {
            "box": self.box_gain
            * (quality * self.box_loss(_boxes(sides, points, strides), truth)).sum()
            / total,
            "class": self.class_gain * class_loss / total,
            "dfl": self.dfl_gain * (quality * distribution_focal_loss(sides, distances)).sum() / total,
        }


def _boxes(sides: Tensor, points: Tensor, strides: Tensor) -> Tensor:
    distances = (sides.softmax(-1) * torch.arange(BINS, device=sides.device)).sum(-1) * strides
    return torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)


def _dense_layer(in_channels: int, out_channels: int) -> nn.Module:
    return ConvNorm(in_channels, out_channels, 3)


def _branch(
    layer: Callable[[int, int], nn.Module], in_channels: int, width: int, out_channels: int, bias: float
) -> nn.Sequential:
    last = nn.Conv2d(width, out_channels, 1)
    assert last.bias is not None
    nn.init.constant_(last.bias, bias)
    return nn.Sequential(layer(in_channels, width), layer(width, width), last)
