"""RT-DETR's loss (Zhao et al., 2024; arXiv 2304.08069): each object is matched to one query.

Boxes are (x, y, w, h), as shares of the input's side. The matcher is the transformers library's. Its
criterion is not used: that knows no ignore regions, and its memory is quadratic in a batch's objects.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from openwater.boxes import Targets, around, iou
from openwater.models.losses.box import GIoULoss
from openwater.models.losses.matching import Matches, ignored_boxes
from openwater.models.losses.quality import varifocal_loss

Pairs = Sequence[tuple[Tensor, Tensor]]  # for each image, queries and the objects that they answer for


def corners(boxes: Tensor) -> Tensor:
    return around(boxes[..., :2], boxes[..., 2:])


def listed_objects(targets: Targets) -> list[dict[str, Tensor]]:
    """Each image's objects, in the library's form."""
    return [
        {"boxes": boxes[labels >= 0], "class_labels": labels[labels >= 0]}
        for boxes, labels in zip(targets.boxes, targets.labels, strict=True)
    ]


def best_matching(matcher: Any, boxes: Tensor, logits: Tensor, objects: list[dict[str, Tensor]]) -> Pairs:
    # The matcher would raise on a NaN, which is for the training loop to report.
    return matcher({"pred_boxes": boxes.nan_to_num(), "logits": logits}, objects)


def set_losses(boxes: Tensor, logits: Tensor, pairs: Pairs, targets: Targets) -> Tensor:
    """The sums of the varifocal, L1 and GIoU losses of boxes (B, Q, 4) and logits (B, Q, K)."""
    owners = torch.full(boxes.shape[:2], -1, device=boxes.device)
    for image, (queries, objects) in enumerate(pairs):
        owners[image, queries] = (targets.labels[image] >= 0).nonzero()[objects, 0]
    is_spared = ignored_boxes(corners(boxes), corners(targets.boxes), targets.labels)
    matches = Matches.of(owners, is_spared, targets)

    # Scaled up, or the epsilon under an area would be felt by a box a few pixels wide.
    predicted, truth = 1000 * corners(boxes), 1000 * corners(matches.boxes)
    one_hot = matches.one_hot(logits.shape[2])
    quality = iou(predicted.detach(), truth)[..., None] * one_hot
    focal = varifocal_loss(logits, quality, one_hot, constant_weight=True).sum(2) * matches.is_counted
    giou = GIoULoss()(predicted, truth) * matches.is_positive
    l1 = (boxes - matches.boxes).abs().sum(2) * matches.is_positive
    return torch.stack([focal.sum(), l1.sum(), giou.sum()])
