"""Bringing a batch's candidates from a GPU at once. Selecting there waits for it many times an image."""

import torch
from torch import Tensor

from openwater.models.contract import Head
from openwater.models.deployed import Outputs


def download_candidates(head: Head, boxes: Tensor, scores: Tensor, min_score: float) -> Outputs:
    """On the CPU and in their order, the anchors that reach `min_score`, then others to fill each row.

    A user's own `select` may go by an anchor's place, so it gets them all, where they are.
    """
    if scores.is_cpu or not type(head).select.__module__.startswith("openwater."):
        return boxes, scores
    is_candidate = (scores >= min_score).any(2)
    most = max(int(is_candidate.sum(1).max()), 1)
    anchors = is_candidate.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
    rows = torch.cat([boxes, scores], 2).take_along_dim(anchors[..., None], 1).cpu()
    return rows[..., :4], rows[..., 4:]
