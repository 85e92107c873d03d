"""The anchor-free head of YOLOv8 and YOLO11, which predicts each side of a box as a distribution."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Targets
from openwater.errors import OpenwaterError
from openwater.models.blocks.conv import ConvNorm, SeparableConv, named_activation
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.nms import SuppressingHead
from openwater.models.heads.shared import per_anchor
from openwater.models.losses.anchors import Grid, anchor_points, ignored_points
from openwater.models.losses.assigner import TaskAlignedAssigner, can_be_assigned
from openwater.models.losses.box import CIoULoss, distribution_focal_loss
from openwater.models.losses.calling import (
    check_box_loss,
    check_class_loss,
    counted_class_losses,
    weighted_box_losses,
)

BINS = 16


class YoloOutputs(NamedTuple):
    sides: Tensor  # (B, A, 4, BINS): logits of the distance to the left, top, right and bottom, in strides
    classes: Tensor  # (B, A, K) logits
    grids: list[Grid]


class _Map(NamedTuple):
    level: int
    channels: range

    def of(self, features: Pyramid) -> Tensor:
        x = features[self.level]
        return x if len(self.channels) == x.shape[1] else x[:, self.channels.start : self.channels.stop]


class YoloHead(SuppressingHead):
    """`separable` gives YOLO11's lighter class branch. An `nms_iou` of 1 suppresses nothing.

    `finest_parts` cuts the finest level's channels, in these proportions, into maps with their own branches.
    `min_class_width` keeps the class branches as wide as those of weights that had more classes.
    Without a `class_loss`, the classes learn by cross-entropy.
    """

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        separable: bool = False,
        assigner: TaskAlignedAssigner | None = None,
        box_loss: nn.Module | None = None,
        class_loss: nn.Module | None = None,
        box_gain: float = 7.5,
        class_gain: float = 0.5,
        dfl_gain: float = 1.5,
        nms_iou: float = 0.7,
        activation: str = "silu",
        finest_parts: Sequence[int] = (1,),
        min_class_width: int = 0,
    ) -> None:
        super().__init__()
        self.levels, self.num_classes = sorted(in_channels), num_classes
        self.assigner = assigner or TaskAlignedAssigner()
        self.box_loss, self.class_loss = box_loss or CIoULoss(), class_loss
        self.box_gain, self.class_gain, self.dfl_gain = box_gain, class_gain, dfl_gain
        self.nms_iou = nms_iou

        self.maps = _maps(in_channels, finest_parts)
        finest = len(self.maps[0].channels)
        box_width = max(4 * BINS, finest // 4)
        class_width = max(class_width or finest, min(num_classes, 100), min_class_width)
        dense_layer = partial(ConvNorm, kernel=3, activation=named_activation(activation))
        class_layer = (
            partial(SeparableConv, activation=named_activation(activation)) if separable else dense_layer
        )
        self.box_branches, self.class_branches = nn.ModuleList(), nn.ModuleList()
        for level, channels in self.maps:
            prior = math.log(5 / num_classes / (640 / 2**level) ** 2)  # five objects in a 640 px image
            self.box_branches.append(_branch(dense_layer, len(channels), box_width, 4 * BINS, bias=1.0))
            self.class_branches.append(_branch(class_layer, len(channels), class_width, num_classes, prior))

    def forward(self, features: Pyramid) -> YoloOutputs:
        inputs = [one.of(features) for one in self.maps]
        sides, classes = (
            [branch(x) for branch, x in zip(branches, inputs, strict=True)]
            for branches in (self.box_branches, self.class_branches)
        )
        return YoloOutputs(
            per_anchor(sides, 4 * BINS).unflatten(2, (4, BINS)),
            per_anchor(classes, classes[0].shape[1]),
            [Grid(2**level, *features[level].shape[2:]) for level, _ in self.maps],
        )

    def decode(self, outputs: YoloOutputs) -> tuple[Tensor, Tensor]:
        points, strides = anchor_points(outputs.grids, outputs.sides.device)
        return _boxes(outputs.sides.float(), points, strides), outputs.classes.float().sigmoid()

    def class_parameters(self) -> list[nn.Parameter]:
        return [
            parameter for branch in self.class_branches for parameter in [*branch.children()][-1].parameters()
        ]

    def check_losses(self) -> None:
        check_box_loss(self.box_loss)
        if self.class_loss is not None:
            check_class_loss(self.class_loss, self.num_classes)

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return can_be_assigned(self.assigner, boxes, labels, grids, self.num_classes)

    def loss(self, outputs: YoloOutputs, targets: Targets) -> dict[str, Tensor]:
        logits = outputs.classes.float()
        points, strides = anchor_points(outputs.grids, logits.device)
        everywhere = _boxes(outputs.sides.detach().float(), points, strides)
        anchors, quality, is_positive = self.assigner(everywhere, logits, outputs.grids, targets)
        total = quality.sum().clamp(min=1)

        is_ignored = ignored_points(targets, outputs.grids)
        positives = torch.zeros_like(logits[..., 0]).scatter_add(
            1, anchors.flatten(1), is_positive.flatten(1).float()
        )
        is_counted = ~is_ignored | (positives > 0)
        own_class = anchors * logits.shape[2] + targets.labels.clamp(min=0)[..., None]
        class_loss = self._summed_class_loss(logits, own_class.flatten(1), quality.flatten(1), is_counted)

        chosen = anchors.flatten(1)[..., None, None].expand(-1, -1, 4, BINS)
        sides = outputs.sides.gather(1, chosen).float().unflatten(1, anchors.shape[1:])  # (B, M, k, 4, BINS)
        points, strides = points[anchors], strides[anchors]
        # Unused places weigh nothing, but get a real box so that no box loss turns them into NaN.
        stand_in = torch.cat([points - strides, points + strides], -1)
        truth = torch.where(is_positive[..., None], targets.boxes[:, :, None], stand_in)
        distances = torch.cat([points - truth[..., :2], truth[..., 2:] - points], -1) / strides
        predicted = _boxes(sides, points, strides)
        box_losses = weighted_box_losses(self.box_loss, predicted, truth, is_positive, quality)
        return {
            "box": self.box_gain * box_losses.sum() / total,
            "class": self.class_gain * class_loss / total,
            "dfl": self.dfl_gain * (quality * distribution_focal_loss(sides, distances)).sum() / total,
        }

    def _summed_class_loss(
        self, logits: Tensor, places: Tensor, quality: Tensor, is_counted: Tensor
    ) -> Tensor:
        """The target q is `quality` at these `places` among an image's A · K logits, and 0 elsewhere."""
        if self.class_loss is None:  # cross-entropy is softplus(x) − q·x, which needs no dense targets
            own_logits = logits.flatten(1).gather(1, places)
            return (F.softplus(logits).sum(2) * is_counted).sum() - (quality * own_logits).sum()
        wanted = torch.zeros_like(logits.flatten(1)).scatter_add(1, places, quality).view(logits.shape)
        return counted_class_losses(self.class_loss, logits, wanted, is_counted).sum()


def _maps(in_channels: Channels, finest_parts: Sequence[int]) -> list[_Map]:
    finest, *others = sorted(in_channels)
    width = in_channels[finest]
    if not finest_parts or min(finest_parts) * width < max(sum(finest_parts), 1):
        raise OpenwaterError(f"head.finest_parts cannot cut {width} channels as {list(finest_parts)}.")
    cuts = [width * share // sum(finest_parts) for share in accumulate(finest_parts, initial=0)]
    parts = [_Map(finest, range(*ends)) for ends in pairwise(cuts)]
    return parts + [_Map(level, range(in_channels[level])) for level in others]


def _boxes(sides: Tensor, points: Tensor, strides: Tensor) -> Tensor:
    distances = (sides.softmax(-1) * torch.arange(BINS, device=sides.device)).sum(-1) * strides
    return torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)


def _branch(
    layer: Callable[[int, int], nn.Module], in_channels: int, width: int, out_channels: int, bias: float
) -> nn.Sequential:
    last = nn.Conv2d(width, out_channels, 1)
    assert last.bias is not None
    nn.init.constant_(last.bias, bias)
    return nn.Sequential(layer(in_channels, width), layer(width, width), last)
