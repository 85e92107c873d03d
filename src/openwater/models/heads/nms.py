"""From every anchor's box and scores to one image's detections."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from openwater.boxes import Detections
from openwater.models.contract import Head
from openwater.overlapping import overlapping_pairs

CANDIDATES_AT_ONCE = 20_000


class SuppressingHead(Head):
    """Of two boxes of a class that overlap by more than `nms_iou`, the better one stays. At 1, both do."""

    nms_iou: float

    def select(self, boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> list[Detections]:
        images = zip(boxes, scores, strict=True)
        if self.nms_iou >= 1:
            return [best_pairs(*image, min_score, limit) for image in images]
        return [suppress(*image, min_score, limit, self.nms_iou) for image in images]


def suppress(boxes: Tensor, scores: Tensor, min_score: float, limit: int, max_overlap: float) -> Detections:
    """Per-class non-maximum suppression over each (anchor, class) pair of (A, 4) boxes and (A, K) scores."""
    anchors, labels = torch.nonzero(scores > min_score, as_tuple=True)
    confidences, order = scores[anchors, labels].sort(descending=True, stable=True)

    def candidates(ranks: Tensor) -> Detections:
        best = order[ranks]
        return Detections(boxes[anchors[best]], confidences[ranks], labels[best])

    # Suppression is quadratic, and a box is only suppressed by better ones: look no further than needed.
    ranks, considered = torch.arange(len(order), device=order.device), min(4 * limit, CANDIDATES_AT_ONCE)
    kept = batched_nms(*candidates(ranks[:considered]), max_overlap)
    while len(kept) < limit and considered < len(order):
        if 4 * considered <= CANDIDATES_AT_ONCE:
            considered *= 4
            kept = batched_nms(*candidates(ranks[:considered]), max_overlap)
        else:  # what has been kept stands, and the next candidates meet only its boxes near them
            fresh = ranks[considered : considered + CANDIDATES_AT_ONCE]
            fresh = fresh[~_is_suppressed(candidates(fresh), candidates(kept), max_overlap)]
            kept = torch.cat([kept, fresh[batched_nms(*candidates(fresh), max_overlap)]])
            considered += CANDIDATES_AT_ONCE
    return candidates(kept[:limit])


def _is_suppressed(found: Detections, better: Detections, max_overlap: float) -> Tensor:
    is_suppressed = torch.zeros_like(found.labels, dtype=torch.bool)
    for label in found.labels.unique().tolist():
        own = (found.labels == label).nonzero()[:, 0]
        rows, _, _ = overlapping_pairs(found.boxes[own], better.boxes[better.labels == label], max_overlap)
        is_suppressed[own[rows]] = True
    return is_suppressed


def best_pairs(boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> Detections:
    """The highest-scoring (anchor, class) pairs, for a head that has learnt not to repeat itself."""
    confidences, pairs = scores.flatten().topk(min(limit, scores.numel()))
    is_kept, classes = confidences > min_score, scores.shape[1]
    pairs = pairs[is_kept]
    return Detections(boxes[pairs // classes], confidences[is_kept], pairs % classes)
