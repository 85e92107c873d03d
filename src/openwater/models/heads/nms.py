"""From every anchor's box and scores to one image's detections."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from openwater.boxes import Detections
from openwater.models.contract import Head

MAX_CANDIDATES = 30_000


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
    available = min(len(order), max(MAX_CANDIDATES, 20 * limit))
    # Suppression is quadratic, and a box is only suppressed by better ones: look no further than needed.
    considered = 4 * limit
    while True:
        best = order[: min(considered, available)]
        candidates = Detections(boxes[anchors[best]], confidences[: len(best)], labels[best])
        kept = batched_nms(*candidates, max_overlap)[:limit]
        if len(kept) == limit or considered >= available:
            return Detections(*(values[kept] for values in candidates))
        considered *= 4


def best_pairs(boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> Detections:
    """The highest-scoring (anchor, class) pairs, for a head that has learnt not to repeat itself."""
    confidences, pairs = scores.flatten().topk(min(limit, scores.numel()))
    is_kept, classes = confidences > min_score, scores.shape[1]
    pairs = pairs[is_kept]
    return Detections(boxes[pairs // classes], confidences[is_kept], pairs % classes)
