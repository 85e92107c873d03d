"""Box losses. Those of the IoU family map predicted and true boxes (…, 4), in pixels, to one loss per pair.

Wise-IoU v3: Tong et al., 2023 (arXiv 2301.10051), with the constants of Subtle-YOLOv8.
Generalised IoU: Rezatofighi et al., 2019 (arXiv 1902.09630).
Balanced L1: Pang et al., 2019 (arXiv 1904.02701).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import (
    EPSILON,
    area,
    centres,
    complete_iou,
    enclosing_sizes,
    intersection,
    iou,
    wasserstein_similarity,
)
from openwater.models.losses.calling import weighted_box_losses


class CIoULoss(nn.Module):
    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        return 1 - complete_iou(predicted, target)


class WassersteinLoss(nn.Module):
    """1 − NWD (arXiv 2110.13389), which costs a pixel's error the same on a tiny box as on a larger one."""

    def __init__(self, share: float = 0.5, scale: float = 12.8) -> None:
        super().__init__()
        self.share, self.scale = share, scale

    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        similarity = wasserstein_similarity(predicted, target, self.scale)
        return 1 - complete_iou(predicted, target).lerp(similarity, self.share)


class WiseIoULoss(nn.Module):
    """Weighs each positive by β, its error over the running mean: ordinary boxes count most."""

    mean_error: Tensor

    def __init__(
        self, alpha: float = 1.4, delta: float = 5.0, half_life: float = 7000, weighted: bool = False
    ) -> None:
        """`half_life` is in batches. `weighted` applies the head's weights, which Subtle-YOLOv8 omits."""
        super().__init__()
        self.weighted = weighted
        self.alpha, self.delta, self.momentum = alpha, delta, 1 - 0.5 ** (1 / half_life)
        self.register_buffer("mean_error", torch.ones(()))

    def forward(
        self, predicted: Tensor, target: Tensor, is_positive: Tensor, weights: Tensor | float = 1
    ) -> Tensor:
        error = (1 - iou(predicted, target)) * is_positive
        with torch.no_grad():
            if self.training:
                count = is_positive.sum()
                self.mean_error.lerp_(error.sum() / count.clamp(min=1), self.momentum * (count > 0))
            beta = error / self.mean_error
            focus = beta / self.delta * self.alpha ** (self.delta - beta)
            hull = enclosing_sizes(predicted, target)
        distance = (centres(predicted) - centres(target)).square().sum(-1) / (hull.square().sum(-1) + EPSILON)
        losses = focus * distance.exp() * error
        return weights * losses if self.weighted else losses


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


def distribution_focal_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """The sides' mean cross-entropy of (…, 4, bins) against the two bins around each distance (…, 4)."""
    distances = distances.clamp(0, logits.shape[-1] - 1.01)[..., None]
    below = distances.long()
    log_probabilities = F.log_softmax(logits, -1)
    between = log_probabilities.gather(-1, below).lerp(
        log_probabilities.gather(-1, below + 1), distances - below
    )
    return -between.mean((-2, -1))


def mean_box_loss(
    loss: nn.Module, predicted: Tensor, target: Tensor, is_positive: Tensor, weights: Tensor
) -> Tensor:
    """The weights' sum counts as at least 1, so that a batch with next to no objects has next to no loss."""
    # Unused places weigh nothing, but get the real box (0, 1, 2, 3) so that no loss turns them into NaN.
    target = target.where(is_positive[..., None], torch.arange(4.0, device=target.device))
    return weighted_box_losses(loss, predicted, target, is_positive, weights).sum() / weights.sum().clamp(
        min=1
    )
