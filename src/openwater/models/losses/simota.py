"""SimOTA (YOLOX; Ge et al., 2021): each object takes as many of its cheapest candidates as its IoUs earn.

Shapes depend only on the inputs' shapes, and nothing is read back from the device.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Targets, centres, contains, iou
from openwater.models.losses.calling import counted_class_losses

MOST_POSITIVES = 10  # per object
IOU_WEIGHT = 3.0
CENTRE_RADIUS = 2.5  # strides
# Above any difference in cost. Beside the authors' 1e5, fp32 cannot rank the points of a tiny object.
PENALTY = 1e3
LEAST_LOG = -100.0  # as in torch's binary cross-entropy
PAIRS_AT_ONCE = 2**24  # of an object and a candidate; crowded batches are matched a few images at a time


class Matches(NamedTuple):
    """For each candidate. Where one is no positive, the other fields mean nothing."""

    is_positive: Tensor  # (B, P)
    boxes: Tensor  # (B, P, 4): of its object
    labels: Tensor  # (B, P)
    overlap: Tensor  # (B, P): the IoU of its prediction with that box


def match_points(boxes: Tensor, scores: Tensor, points: Tensor, strides: Tensor, targets: Targets) -> Matches:
    """YOLOX's pool: the anchor points (A, 2) that are inside an object or near its centre."""

    def match(boxes: Tensor, scores: Tensor, objects: Tensor, labels: Tensor) -> Matches:
        own = objects[:, :, None]
        is_inside = contains(own, points)  # (B, M, A)
        is_near = ((points - centres(own)).abs() < CENTRE_RADIUS * strides).all(3)
        in_pool = ((is_inside | is_near) & (labels >= 0)[..., None]).any(1)
        return _match(boxes, scores, objects, labels, in_pool, PENALTY * ~(is_inside & is_near))

    return _in_groups(match, boxes, scores, targets.boxes, targets.labels)


def match_pool(boxes: Tensor, scores: Tensor, in_pool: Tensor, targets: Targets) -> Matches:
    """Of predicted boxes (B, P, 4) and class probabilities (B, P, K), where `in_pool` (B, P) holds."""
    return _in_groups(_match, boxes, scores, targets.boxes, targets.labels, in_pool)


@torch.no_grad()
def _in_groups(
    match: Callable[..., Matches], boxes: Tensor, scores: Tensor, objects: Tensor, *rest: Tensor
) -> Matches:
    images = max(PAIRS_AT_ONCE // (boxes.shape[1] * objects.shape[1]), 1)
    groups = zip(*(tensor.split(images) for tensor in (boxes, scores, objects, *rest)), strict=True)
    return Matches(*map(torch.cat, zip(*(match(*group) for group in groups), strict=True)))


def _match(
    boxes: Tensor,
    scores: Tensor,
    objects: Tensor,
    labels: Tensor,
    in_pool: Tensor,
    penalty: Tensor | float = 0,
) -> Matches:
    is_pair = (labels >= 0)[..., None] & in_pool[:, None]  # (B, M, P)
    labels = labels.clamp(min=0)
    overlap = iou(objects[:, :, None], boxes[:, None]).masked_fill(~is_pair, 0)

    # Cross-entropy against a one-hot class is that against no class, corrected at the one.
    root = scores.sqrt().mT  # (B, K, P)
    if_present, if_absent = -root.log().clamp(min=LEAST_LOG), -(-root).log1p().clamp(min=LEAST_LOG)
    by_class = if_absent.sum(1, keepdim=True) - if_absent + if_present
    cost = by_class.gather(1, labels[..., None].expand_as(overlap)) - IOU_WEIGHT * (overlap + 1e-8).log()
    cost = (cost + penalty).masked_fill(~is_pair, torch.inf)

    most = min(MOST_POSITIVES, boxes.shape[1])
    earned = overlap.topk(most).values.sum(2, keepdim=True).floor().clamp(min=1)
    costs, cheapest = cost.topk(most, largest=False)
    is_taken = (torch.arange(most, device=boxes.device) < earned) & (costs < torch.inf)  # (B, M, most)

    def per_candidate(values: Tensor) -> Tensor:
        sums = torch.zeros_like(in_pool, dtype=torch.long)
        return sums.scatter_add(1, cheapest.flatten(1), values.flatten(1).long())

    takers = per_candidate(is_taken)
    only_taker = per_candidate(is_taken * torch.arange(labels.shape[1], device=boxes.device)[:, None])
    owner = torch.where(takers > 1, cost.argmin(1), only_taker)
    return Matches(
        takers > 0,
        objects.gather(1, owner[..., None].expand(-1, -1, 4)),
        labels.gather(1, owner),
        overlap.gather(1, owner[:, None])[:, 0],
    )


def positive_class_losses(
    loss: nn.Module | None, logits: Tensor, labels: Tensor, is_positive: Tensor, wanted: Tensor | float = 1
) -> Tensor:
    """Summed over the classes (…, K) of each positive, against `wanted` at its label and 0 elsewhere.

    Without a `loss`, it is the binary cross-entropy.
    """
    if loss is None:
        entropy = F.softplus(logits).sum(-1) - wanted * logits.gather(-1, labels[..., None])[..., 0]
        return entropy * is_positive
    targets = torch.zeros_like(logits).scatter(
        -1, labels[..., None], (wanted * is_positive).float()[..., None]
    )
    return counted_class_losses(loss, logits, targets, is_positive)
