"""VarifocalNet's head (Zhang et al., 2021; arXiv 2008.13367): a box, then a second look along its outline."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from openwater.boxes import Targets, iou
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
from openwater.models.losses.anchors import Grid
from openwater.models.losses.box import GIoULoss, mean_box_loss
from openwater.models.losses.calling import check_box_loss
from openwater.models.losses.matching import ATSSAssigner
from openwater.models.losses.quality import varifocal_loss

START = 8  # strides from a point to each side of its box, before training
STAR_GRADIENT = 0.1  # the share of the gradient that reaches the first box through the star's points


class VarifocalOutputs(NamedTuple):
    refined: Tensor  # (B, A, 4) in pixels
    classes: Tensor  # (B, A, K) logits
    initial: Tensor  # (B, A, 4) in pixels
    grids: list[Grid]


class StarConv(nn.Module):
    """A 3×3 convolution and ReLU, whose taps are a cell and eight points on the outline of its box.

    This is a deformable convolution. Written as sampling and a 1×1 layer, it exports and its FLOPs are seen.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(9 * width, width, 1, bias=False)

    def forward(self, maps: Tensor, boxes: Tensor, grid: Grid) -> Tensor:
        left, top, right, bottom = boxes.unbind(1)  # (B, H, W) each
        x, y = (own.expand_as(left) for own in cell_centres(grid, boxes.device))
        xs, ys = torch.cat([left, x, right] * 3, 1), torch.cat([top] * 3 + [y] * 3 + [bottom] * 3, 1)
        taps = sample_at(maps, xs, ys, grid).unflatten(2, (9, -1)).flatten(1, 2)  # (B, C · 9, H, W)
        return self.conv(taps.to(maps.dtype)).relu()


class VarifocalHead(SharedHead):
    """A class's score is an estimate of the refined box's IoU with an object of that class."""

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        depth: int = 3,
        assigner: ATSSAssigner | None = None,
        box_loss: nn.Module | None = None,
        initial_gain: float = 1.5,
        box_gain: float = 2.0,
        nms_iou: float = 0.6,
    ) -> None:
        super().__init__(in_channels, nms_iou)
        self.assigner, self.box_loss = assigner or ATSSAssigner(), box_loss or GIoULoss()
        self.initial_gain, self.box_gain = initial_gain, box_gain

        width = self.width
        self.box_tower = nn.Sequential(*(group_norm_layer(width, width) for _ in range(depth)))
        self.class_tower = nn.Sequential(*(group_norm_layer(width, width) for _ in range(depth)))
        self.distances = nn.Sequential(group_norm_layer(width, width), head_conv(width, 4))
        self.box_star, self.factors = StarConv(width), head_conv(width, 4)
        self.class_star, self.classes = StarConv(width), head_conv(width, num_classes, bias=RARE)
        self.scales = nn.Parameter(torch.ones(len(self.levels), 2))

    def forward(self, features: Pyramid) -> VarifocalOutputs:
        maps, grids = self.adapt(features)
        initial, refined, classes = [], [], []
        for position, (x, grid) in enumerate(zip(maps, grids, strict=True)):
            box_features, scales = self.box_tower(x), self.scales[position]
            distances = START * grid.stride * _positive(self.distances(box_features), scales[0])
            initial.append(box_map(distances, grid))
            star = initial[-1].detach().lerp(initial[-1], STAR_GRADIENT)
            factors = _positive(self.factors(self.box_star(box_features, star, grid)), scales[1])
            refined.append(box_map(factors * distances.detach(), grid))
            classes.append(self.classes(self.class_star(self.class_tower(x), star, grid)))
        logits = per_anchor(classes, self.classes.out_channels)
        return VarifocalOutputs(per_anchor(refined, 4), logits, per_anchor(initial, 4), grids)

    def decode(self, outputs: VarifocalOutputs) -> tuple[Tensor, Tensor]:
        return outputs.refined, outputs.classes.float().sigmoid()

    def class_parameters(self) -> list[nn.Parameter]:
        return list(self.classes.parameters())

    def check_losses(self) -> None:
        check_box_loss(self.box_loss)

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return self.assigner.reaches(grids, boxes)

    def loss(self, outputs: VarifocalOutputs, targets: Targets) -> dict[str, Tensor]:
        matches = self.assigner(outputs.grids, targets)

        def quality(boxes: Tensor) -> Tensor:
            return iou(boxes.detach(), matches.boxes) * matches.is_positive

        def box_term(boxes: Tensor) -> Tensor:
            return mean_box_loss(self.box_loss, boxes, matches.boxes, matches.is_positive, quality(boxes))

        one_hot = matches.one_hot(outputs.classes.shape[2])
        focal = varifocal_loss(
            outputs.classes.float(), quality(outputs.refined)[..., None] * one_hot, one_hot
        )
        return {
            "initial_box": self.initial_gain * box_term(outputs.initial),
            "box": self.box_gain * box_term(outputs.refined),
            "class": (focal.sum(2) * matches.is_counted).sum() / matches.is_positive.sum().clamp(min=1),
        }


def _positive(x: Tensor, scale: Tensor) -> Tensor:
    return (scale * x.float()).clamp(max=MAX_EXPONENT).exp()
