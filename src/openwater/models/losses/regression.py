"""Box losses beyond the YOLO family's.

Generalised IoU: Rezatofighi et al., 2019 (arXiv 1902.09630).
Balanced L1: Pang et al., 2019 (arXiv 1904.02701).
"""

import math

from torch import Tensor, nn

from openwater.boxes import EPSILON, area, enclosing_sizes, intersection


class GIoULoss(nn.Module):
    """Of boxes (…, 4). torchvision's indexes by a mask, which waits for the device."""

    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        shared = intersection(predicted, target)
        union = area(predicted) + area(target) - shared + EPSILON
        width, height = enclosing_sizes(predicted, target).unbind(-1)
        enclosing = width * height + EPSILON
        return 1 - shared / union + (enclosing - union) / enclosing


class BalancedL1Loss(nn.Module):
    """Of each error x. Its slope is α·ln(b|x| + 1) below 1 and γ above, and b makes the two meet."""

    def __init__(self, alpha: float = 0.5, gamma: float = 1.5) -> None:
        super().__init__()
        self.alpha, self.gamma = alpha, gamma

    def forward(self, errors: Tensor) -> Tensor:
        x, b = errors.abs(), math.expm1(self.gamma / self.alpha)
        inlier = self.alpha / b * (b * x + 1) * (b * x).log1p() - self.alpha * x
        return inlier.where(x < 1, self.gamma * x + self.gamma / b - self.alpha)


def weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """The weights' sum counts as at least 1, so that a batch with next to no objects has next to no loss."""
    return (weights * losses).sum() / weights.sum().clamp(min=1)
