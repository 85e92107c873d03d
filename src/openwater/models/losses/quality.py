"""Class losses whose target is a box's quality rather than 1. Each gives one loss per logit."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.errors import OpenwaterError, check_number, suggest

LEAST_BASE = 1e-30  # a power below 1 has an infinite slope at 0


def quality_focal_loss(logits: Tensor, quality: Tensor, gamma: float = 2.0) -> Tensor:
    """|q − p|^γ·BCE(p, q) (Li et al., 2020; arXiv 2006.04388)."""
    entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return (quality - logits.sigmoid()).abs().clamp(min=LEAST_BASE) ** gamma * entropy


def varifocal_loss(
    logits: Tensor,
    quality: Tensor,
    one_hot: Tensor,
    alpha: float = 0.75,
    gamma: float = 2.0,
    *,
    constant_weight: bool = False,
) -> Tensor:
    """q·BCE(p, q) at positives and α·p^γ·BCE(p, 0) elsewhere (Zhang et al., 2021; arXiv 2008.13367).

    `quality` is 0 wherever `one_hot` is. With `constant_weight`, no gradient flows through the p^γ.
    """
    scores = (logits.detach() if constant_weight else logits).sigmoid()
    weight = quality + alpha * scores.clamp(min=LEAST_BASE) ** gamma * (1 - one_hot)
    return weight * F.binary_cross_entropy_with_logits(logits, quality, reduction="none")


class _WeightedByClass(nn.Module):
    """`class_weights` multiply the whole loss of the classes that they name, at objects and background."""

    factors: Tensor | None

    def __init__(self, class_weights: Mapping[str, float] | None = None) -> None:
        super().__init__()
        if not isinstance(class_weights, Mapping | None):
            raise OpenwaterError(
                f"head.class_loss.class_weights maps class names to weights, and is not {class_weights}."
            )
        self.class_weights = {str(name): weight for name, weight in (class_weights or {}).items()}
        for name, weight in self.class_weights.items():
            check_number(f"head.class_loss.class_weights.{name}", weight, 0, 1e6)
        self.register_buffer("factors", None, persistent=False)

    def name_classes(self, classes: Sequence[str]) -> None:
        """Names match whatever their case."""
        folded = [name.casefold() for name in classes]
        weights = {name.casefold(): float(weight) for name, weight in self.class_weights.items()}
        if len(weights) < len(self.class_weights):
            raise OpenwaterError("head.class_loss.class_weights names a class twice. Keep one.")
        for name in self.class_weights:
            if name.casefold() not in folded:
                raise OpenwaterError(
                    f"head.class_loss.class_weights names {name}, but the data has no such class. "
                    f"{suggest(name, classes)}"
                )
        if self.class_weights:
            self.factors = torch.tensor([weights.get(name, 1.0) for name in folded])

    def weigh(self, losses: Tensor) -> Tensor:
        if self.factors is not None:
            return losses * self.factors
        if self.class_weights:
            raise OpenwaterError("class_weights need the classes' names: call the loss's name_classes first.")
        return losses


class CrossEntropyLoss(_WeightedByClass):
    """Binary, for each class on its own."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.weigh(F.binary_cross_entropy_with_logits(logits, targets, reduction="none"))


class FocalLoss(_WeightedByClass):
    """The quality focal loss. At targets of 0 and 1 it is that of Lin et al., 2017 (arXiv 1708.02002)."""

    def __init__(
        self, gamma: float = 2.0, alpha: float | None = None, class_weights: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(class_weights)
        check_number("head.class_loss.gamma", gamma, 0)
        if alpha is not None:
            check_number("head.class_loss.alpha", alpha, 0, 1)
        self.gamma, self.alpha = gamma, alpha

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        losses = quality_focal_loss(logits, targets, self.gamma)
        if self.alpha is not None:
            losses = losses * (self.alpha * targets + (1 - self.alpha) * (1 - targets))
        return self.weigh(losses)


class VarifocalLoss(_WeightedByClass):
    def __init__(
        self, alpha: float = 0.75, gamma: float = 2.0, class_weights: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(class_weights)
        check_number("head.class_loss.alpha", alpha, 0)
        check_number("head.class_loss.gamma", gamma, 0)
        self.alpha, self.gamma = alpha, gamma

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.weigh(varifocal_loss(logits, targets, (targets > 0).float(), self.alpha, self.gamma))
