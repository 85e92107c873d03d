"""Wise-IoU v3 (Tong et al., 2023; arXiv 2301.10051), with the constants of Subtle-YOLOv8."""

import torch
from torch import Tensor, nn

from openwater.boxes import EPSILON, centres, enclosing_sizes, iou


class WiseIoULoss(nn.Module):
    """Weighs each positive by β, its error over the running mean: ordinary boxes count most."""

    weighs_positives = True  # so the head passes them, and leaves its own weights out
    mean_error: Tensor

    def __init__(self, alpha: float = 1.4, delta: float = 5.0, half_life: float = 7000) -> None:
        """`half_life` is in batches."""
        super().__init__()
        self.alpha, self.delta, self.momentum = alpha, delta, 1 - 0.5 ** (1 / half_life)
        self.register_buffer("mean_error", torch.ones(()))

    def forward(self, predicted: Tensor, target: Tensor, is_positive: Tensor) -> Tensor:
        error = (1 - iou(predicted, target)) * is_positive
        with torch.no_grad():
            if self.training:
                count = is_positive.sum()
                self.mean_error.lerp_(error.sum() / count.clamp(min=1), self.momentum * (count > 0))
            beta = error / self.mean_error
            focus = beta / self.delta * self.alpha ** (self.delta - beta)
            hull = enclosing_sizes(predicted, target)
        distance = (centres(predicted) - centres(target)).square().sum(-1) / (hull.square().sum(-1) + EPSILON)
        return focus * distance.exp() * error
