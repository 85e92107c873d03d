"""RetinaNet's head (Lin et al., 2017; arXiv 1708.02002) under the GHM losses (arXiv 1811.05181)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Targets
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.shared import RARE, SharedHead, head_conv, per_anchor
from openwater.models.losses.anchor_boxes import AnchorShapes, from_deltas, to_deltas
from openwater.models.losses.anchors import Grid
from openwater.models.losses.ghm import GHMBoxLoss, GHMClassLoss
from openwater.models.losses.matching import MaxIoUAssigner


class RetinaOutputs(NamedTuple):
    deltas: Tensor  # (B, A, 4)
    classes: Tensor  # (B, A, K) logits
    grids: list[Grid]


class _ClassConv(nn.Module):
    """A 3×3 convolution to (shapes · K) channels, stored with a row per class."""

    def __init__(self, width: int, shapes: int, num_classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.01 * torch.randn(num_classes, shapes, 9 * width))
        self.bias = nn.Parameter(torch.full((num_classes, shapes), RARE))

    def forward(self, x: Tensor) -> Tensor:
        kernels = self.weight.transpose(0, 1).reshape(self.bias.numel(), -1, 3, 3)
        return F.conv2d(x, kernels, self.bias.T.flatten(), padding=1)


class RetinaHead(SharedHead):
    """Nine anchors at each point, the smallest `anchor_scale` strides wide."""

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        depth: int = 4,
        anchor_scale: float = 4.0,
        assigner: MaxIoUAssigner | None = None,
        class_loss: nn.Module | None = None,
        delta_loss: nn.Module | None = None,
        box_gain: float = 10.0,
        nms_iou: float = 0.5,
    ) -> None:
        super().__init__(in_channels, nms_iou)
        self.num_classes, self.box_gain = num_classes, box_gain
        self.shapes = AnchorShapes(anchor_scale, steps=3)
        self.assigner = assigner or MaxIoUAssigner()
        self.class_loss, self.delta_loss = class_loss or GHMClassLoss(), delta_loss or GHMBoxLoss()
        self.box_tower, self.class_tower = _tower(self.width, depth), _tower(self.width, depth)
        self.deltas = head_conv(self.width, 4 * self.shapes.per_point)
        self.classes = _ClassConv(self.width, self.shapes.per_point, num_classes)

    def forward(self, features: Pyramid) -> RetinaOutputs:
        maps, grids = self.adapt(features)
        deltas = per_anchor([self.deltas(self.box_tower(x)) for x in maps], 4)
        classes = per_anchor([self.classes(self.class_tower(x)) for x in maps], self.num_classes)
        return RetinaOutputs(deltas, classes, grids)

    def decode(self, outputs: RetinaOutputs) -> tuple[Tensor, Tensor]:
        anchors = self.shapes.boxes(outputs.grids, outputs.deltas.device)
        return from_deltas(outputs.deltas.float(), anchors), outputs.classes.float().sigmoid()

    def class_parameters(self) -> list[nn.Parameter]:
        return list(self.classes.parameters())

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return self.assigner.reaches(self.shapes, grids, boxes)

    def loss(self, outputs: RetinaOutputs, targets: Targets) -> dict[str, Tensor]:
        matches = self.assigner(self.shapes, outputs.grids, targets)
        anchors = self.shapes.boxes(outputs.grids, outputs.deltas.device)
        errors = outputs.deltas.float() - to_deltas(matches.boxes, anchors)
        counts = [grid.rows * grid.columns * self.shapes.per_point for grid in outputs.grids]

        # Level by level, as in MMDetection: the published gain and learning rate assume it.
        def over_levels(loss: nn.Module, *arguments: Tensor) -> Tensor:
            levels = zip(*(argument.split(counts, 1) for argument in arguments), strict=True)
            return torch.stack([loss(*level) for level in levels]).sum()

        one_hot = matches.one_hot(self.num_classes)
        return {
            "box": self.box_gain * over_levels(self.delta_loss, errors, matches.is_positive),
            "class": over_levels(self.class_loss, outputs.classes.float(), one_hot, matches.is_counted),
        }


def _tower(width: int, depth: int) -> nn.Sequential:
    std = 0.01 * math.sqrt(256 / width)  # with no norm, a narrower tower would otherwise fade to nothing
    layers = [(head_conv(width, width, std=std), nn.ReLU()) for _ in range(depth)]
    return nn.Sequential(*(part for layer in layers for part in layer))
