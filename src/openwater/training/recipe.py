"""The papers' optimiser and schedule: when to update, and at what rates."""

from dataclasses import dataclass

import torch
from torch import nn

from openwater.errors import OpenwaterError


@dataclass
class SGDRecipe:
    """conf/recipe/paper.yaml has the papers' values. Batches are numbered from the start of training."""

    epochs: int
    batch_size: int
    images_per_update: int
    lr: float
    final_lr_fraction: float
    momentum: float
    weight_decay: float
    max_grad_norm: float
    warmup_epochs: float
    min_warmup_batches: int
    warmup_momentum: float
    warmup_bias_lr: float
    ema_decay: float
    ema_ramp: float
    freeze_backbone: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float) or not value >= 0:
                raise OpenwaterError(f"recipe.{name} is a number that is not negative, not {value}.")

    def optimizer(self, model: nn.Module) -> torch.optim.SGD:
        """Three groups: biases, normalisation scales, and the rest, which alone decays."""
        biases, scales, rest = (list[nn.Parameter]() for _ in range(3))
        for module in model.modules():
            is_norm = any(
                "Norm" in kind.__name__ and kind.__module__.startswith("torch.nn")
                for kind in type(module).__mro__
            )
            for name, parameter in module.named_parameters(recurse=False):
                if parameter.requires_grad:
                    (biases if "bias" in name else scales if is_norm else rest).append(parameter)
        decay = self.weight_decay * self.batch_size * self._accumulation(1.0) / self.images_per_update
        groups = [
            {"params": biases, "warmup_lr": self.warmup_bias_lr},
            {"params": scales, "warmup_lr": 0.0},
            {"params": rest, "warmup_lr": 0.0, "weight_decay": decay},
        ]
        return torch.optim.SGD(groups, self.lr, self.momentum, nesterov=self.momentum > 0, foreach=True)

    def windows(self, epoch: int, batches: int) -> list[range]:
        """An epoch's batches, grouped by the update that they are summed into. None spills over."""
        windows, start = [], 0
        for stop in range(1, batches + 1):
            warmth = self._warmth(epoch * batches + stop - 1, batches)
            if stop - start >= self._accumulation(warmth) or stop == batches:
                windows.append(range(start, stop))
                start = stop
        return windows

    def set_rates(self, optimizer: torch.optim.Optimizer, epoch: int, batch: int, batches: int) -> None:
        """For the update that follows `batch` of the epoch's `batches`."""
        warmth = self._warmth(epoch * batches + batch, batches)
        rate = self.rate(epoch)
        for group in optimizer.param_groups:
            group["lr"] = _between(group["warmup_lr"], rate, warmth)
            group["momentum"] = _between(self.warmup_momentum, self.momentum, warmth)

    def rate(self, epoch: int) -> float:
        return self.lr * _between(1, self.final_lr_fraction, epoch / self.epochs)

    def _warmth(self, batch: int, batches_per_epoch: int) -> float:
        """How far the warm-up has come, from 0 to 1."""
        length = max(round(self.warmup_epochs * batches_per_epoch), self.min_warmup_batches)
        return min(batch / length, 1.0) if length else 1.0

    def _accumulation(self, warmth: float) -> int:
        return max(round(_between(1, self.images_per_update / self.batch_size, warmth)), 1)


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share
