"""The moving average of a model's weights, which is what gets validated and saved."""

import math

import torch
from torch import Tensor, nn


class WeightAverage:
    """Keeps `average` following `model`. Both must be on their device already."""

    def __init__(self, average: nn.Module, model: nn.Module, decay: float, ramp: float) -> None:
        self.averages, self.current = floating_state(average), floating_state(model)
        self.decay = decay
        self.ramp = ramp

    def update(self, number: int) -> None:
        """After the optimiser's update `number`, counted from 1."""
        decay = self.decay * (1 - math.exp(-number / self.ramp)) if self.ramp else self.decay
        torch._foreach_lerp_(self.averages, self.current, 1 - decay)


def floating_state(module: nn.Module) -> list[Tensor]:
    """Parameters and batch-norm statistics."""
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
