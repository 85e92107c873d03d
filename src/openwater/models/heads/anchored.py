"""YoloOW's head: anchor boxes, implicit vectors and SimOTA, as in YOLOv7's paper."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Targets, around, centres, complete_iou, sizes
from openwater.errors import OpenwaterError
from openwater.models.blocks.implicit import ImplicitPredictor
from openwater.models.blocks.rep import RepConv
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.nms import SuppressingHead
from openwater.models.losses.anchors import Grid, anchor_points, ignored_points
from openwater.models.losses.calling import check_class_loss
from openwater.models.losses.simota import match_pool, positive_class_losses

MOST_RATIO = 4.0  # between a side of an object and that of its anchor: all that (2σ)² can reach


class AnchoredOutputs(NamedTuple):
    levels: list[Tensor]  # (B, anchors, H · W, 5 + K) logits each: x, y, w, h, objectness and the classes
    grids: list[Grid]


class AnchoredHead(SuppressingHead):
    """For each level from the finest, `anchors` has [width, height] pairs and `balance` a weight."""

    anchors: Tensor

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        anchors: Sequence[Sequence[Sequence[float]]],
        balance: Sequence[float] = (4.0, 1.0, 0.4),
        class_loss: nn.Module | None = None,
        box_gain: float = 0.05,
        objectness_gain: float = 0.7,
        class_gain: float = 0.3,
        nms_iou: float = 0.7,
    ) -> None:
        super().__init__()
        self.levels, self.num_classes, self.class_loss = sorted(in_channels), num_classes, class_loss
        if not len(anchors) == len(balance) == len(self.levels):
            raise OpenwaterError(
                f"head.anchors and head.balance need an entry for each of the levels {self.levels}, "
                f"but have {len(anchors)} and {len(balance)}."
            )
        self.register_buffer("anchors", _checked(anchors), persistent=False)
        self.balance, self.nms_iou = list(balance), nms_iou
        self.box_gain, self.objectness_gain, self.class_gain = box_gain, objectness_gain, class_gain
        self.branches = nn.ModuleList()
        for level in self.levels:
            width = in_channels[level]
            predictor = ImplicitPredictor(width, len(anchors[0]), num_classes)
            with torch.no_grad():
                predictor.geometry.bias[4] += math.log(8 / (640 / 2**level) ** 2)  # eight objects at 640 px
                predictor.classes.bias.add_(math.log(0.6 / (num_classes - 0.99)))
            self.branches.append(nn.Sequential(RepConv(width, width, identity=True), predictor))

    def forward(self, features: Pyramid) -> AnchoredOutputs:
        maps = (branch(features[level]) for level, branch in zip(self.levels, self.branches, strict=True))
        return AnchoredOutputs(
            [x.flatten(2).unflatten(1, (-1, self.anchors.shape[1])).permute(0, 2, 3, 1) for x in maps],
            [Grid(2**level, *features[level].shape[2:]) for level in self.levels],
        )

    def decode(self, outputs: AnchoredOutputs) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for logits, grid, anchors in zip(*outputs, self.anchors.float(), strict=True):
            points, _ = anchor_points([grid], logits.device)
            own_boxes, own_scores = _decoded(logits.float(), points, grid.stride, anchors[:, None])
            boxes.append(own_boxes.flatten(1, 2))
            scores.append(own_scores.flatten(1, 2))
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    def class_parameters(self) -> list[nn.Parameter]:
        return [one for branch in self.branches for one in branch.get_submodule("1.classes").parameters()]

    def check_losses(self) -> None:
        if self.class_loss is not None:
            check_class_loss(self.class_loss, self.num_classes)

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return _fits(boxes[:, None], self.anchors.flatten(0, 1)).any(1)

    def loss(self, outputs: AnchoredOutputs, targets: Targets) -> dict[str, Tensor]:
        pools = [_pool(*level, targets) for level in zip(*outputs, self.anchors.float(), strict=True)]
        places, is_nominated, logits, boxes, scores = (
            torch.stack(field, 1) for field in zip(*pools, strict=True)
        )
        matches = match_pool(boxes.flatten(1, 2), scores.flatten(1, 2), is_nominated.flatten(1), targets)
        is_positive, truth, labels, _ = (field.unflatten(1, places.shape[1:]) for field in matches)

        def mean_by_level(values: Tensor) -> Tensor:
            """Over the positives of (B, levels, nominations), and then summed."""
            return ((values * is_positive).sum((0, 2)) / is_positive.sum((0, 2)).clamp(min=1)).sum()

        overlap = complete_iou(boxes, truth)
        # An anchor that several nominations make a positive takes its best overlap. −1 marks the others.
        wanted = overlap.detach().clamp(min=0).masked_fill(~is_positive, -1)
        objectness = []
        for n, (level, grid, weight) in enumerate(zip(*outputs, self.balance, strict=True)):
            own = places[:, n], wanted[:, n], ignored_points(targets, [grid])
            objectness.append(weight * _objectness_loss(level[..., 4].float(), *own))
        class_losses = positive_class_losses(self.class_loss, logits[..., 5:], labels, is_positive)
        finest = outputs.grids[0]
        side = finest.stride * max(finest.rows, finest.columns)
        return {
            "box": self.box_gain * mean_by_level(1 - overlap),
            "objectness": self.objectness_gain * (side / 640) ** 2 * torch.stack(objectness).sum(),
            # The mean over K classes, times K / 80.
            "class": self.class_gain / 80 * mean_by_level(class_losses),
        }


def _checked(anchors: Sequence[Sequence[Sequence[float]]]) -> Tensor:
    problem = OpenwaterError("head.anchors needs equally many positive [width, height] pairs for each level.")
    try:
        tensor = torch.tensor(anchors, dtype=torch.float32)
    except (TypeError, ValueError) as error:
        raise problem from error
    if tensor.shape[2:] != (2,) or min(side for level in anchors for pair in level for side in pair) <= 0:
        raise problem
    return tensor


def _decoded(logits: Tensor, points: Tensor, stride: int, anchors: Tensor) -> tuple[Tensor, Tensor]:
    values = logits.sigmoid()
    centre = points + (2 * values[..., :2] - 1) * stride
    return around(centre, (2 * values[..., 2:4]).square() * anchors), values[..., 4:5] * values[..., 5:]


def _fits(boxes: Tensor, anchors: Tensor) -> Tensor:
    ratios = sizes(boxes) / anchors
    return ((ratios < MOST_RATIO) & (ratios > 1 / MOST_RATIO)).all(-1)


def _pool(logits: Tensor, grid: Grid, anchors: Tensor, targets: Targets) -> list[Tensor]:
    """Every nomination that a level could get: each anchor at each object's cell and two nearer neighbours.

    Returns their places among anchors × cells, whether each is made, and their logits, boxes and scores.
    """
    centre = centres(targets.boxes) / grid.stride
    cell = centre.floor()
    (x, y), (other_x, other_y) = cell.unbind(2), (cell + torch.where(centre - cell < 0.5, -1, 1)).unbind(2)
    columns, rows = torch.stack([x, other_x, x], 2).flatten(1), torch.stack([y, y, other_y], 2).flatten(1)
    is_on_grid = (columns >= 0) & (columns < grid.columns) & (rows >= 0) & (rows < grid.rows)  # (B, 3M)
    fits = _fits(targets.boxes[:, None], anchors[:, None]) & (targets.labels >= 0)[:, None]  # (B, anchors, M)
    is_nominated = fits.repeat_interleave(3, 2) & is_on_grid[:, None]  # (B, anchors, 3M)

    cells = ((rows * grid.columns + columns).long() * is_on_grid)[:, None].expand_as(is_nominated)
    chosen = logits.gather(2, cells[..., None].expand(-1, -1, -1, logits.shape[3])).float()
    points = (torch.stack([columns, rows], 2)[:, None] + 0.5) * grid.stride
    places = cells + logits.shape[2] * torch.arange(len(anchors), device=cells.device)[:, None]
    fields = (places, is_nominated, chosen, *_decoded(chosen, points, grid.stride, anchors[:, None]))
    return [field.flatten(1, 2) for field in fields]


def _objectness_loss(logits: Tensor, places: Tensor, wanted: Tensor, is_ignored: Tensor) -> Tensor:
    """The mean over logits (B, anchors, cells), to which ignored cells (B, cells) add only positives."""
    spread = (
        torch.full_like(logits.flatten(1), -1).scatter_reduce(1, places, wanted, "amax").view(logits.shape)
    )
    losses = F.binary_cross_entropy_with_logits(logits, spread.clamp(min=0), reduction="none")
    return (losses * ((spread >= 0) | ~is_ignored[:, None])).mean()
