"""What backbones, necks and heads promise each other."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from openwater.boxes import Detections, Targets
from openwater.errors import OpenwaterError
from openwater.models.losses.anchors import Grid

Pyramid = dict[int, Tensor]  # level → (B, C, H / 2^level, W / 2^level), rounded up beyond level 5
Channels = dict[int, int]  # level → C

COARSEST_STRIDE = 32  # every input's sides are multiples of this


class Head(nn.Module, ABC):
    """Reads every level of a pyramid. What `forward` returns is the head's own business.

    A stage that runs differently once the targets are known, such as R-CNN's second, belongs in both `loss`
    and `decode`. Profiles count `decode` as part of the head.
    """

    export_obstacle: str | None = None  # why it cannot be exported, if it cannot

    @abstractmethod
    def loss(self, outputs: Any, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted terms per image. Training differentiates their sum times the batch size."""

    @abstractmethod
    def decode(self, outputs: Any) -> tuple[Tensor, Tensor]:
        """Boxes (B, A, 4) in input pixels and class probabilities (B, A, K), in fp32. Exports end here."""

    @abstractmethod
    def select(self, boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> list[Detections]:
        """The best `limit` detections of each image, from what `decode` gave."""

    def class_parameters(self) -> list[nn.Parameter]:
        """Those with a row per class, so that fine-tuning can carry classes over by name."""
        return []

    def check_losses(self) -> None:
        """Before training, refuses a chosen loss that would train wrongly."""

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor | None:
        """Whether each object (N, 4), alone in an image, could get a positive sample. None if unknown."""
        return None


def as_input(images: Tensor) -> Tensor:
    """(B, H, W, 3) bytes as a model takes them: (B, 3, H, W) in [0, 1], channels-last in memory."""
    return images.permute(0, 3, 1, 2) / 255


def check_levels(levels: Sequence[int], in_channels: Channels) -> list[int]:
    """`levels` in ascending order, if the backbone has them all."""
    if not levels or not set(levels) <= set(in_channels):
        raise OpenwaterError(f"model.levels is {list(levels)}, but the backbone has {sorted(in_channels)}.")
    return sorted(set(levels))
