"""Optimisers and schedules: when to update, and at what rates."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import partial
from typing import Any

import torch
from torch import nn

from openwater.errors import OpenwaterError
from openwater.signatures import signature

DECAY_SHAPES = {"linear": lambda share: share, "cosine": lambda share: (1 - math.cos(math.pi * share)) / 2}
DROP_FACTOR = 0.1


class _Role(IntEnum):
    BIAS = 0
    SCALE = 1
    WEIGHT = 2


@dataclass(kw_only=True)
class Recipe(ABC):
    """conf/recipe/ has the values. Batches are numbered from the start of training."""

    epochs: int
    batch_size: int
    images_per_update: int
    average_loss: bool = False  # over an update's images, whose gradients are otherwise summed
    max_grad_norm: float | None = None

    lr: float
    bias_lr_factor: float = 1.0  # not for the shifts of normalisation layers
    backbone_lr_factor: float = 1.0
    freeze_backbone: bool = False

    final_lr_fraction: float
    lr_decay: str = "linear"
    smooth_decay: bool = False  # at every update after the warm-up, instead of once an epoch
    hold_epochs: float = 0  # the last ones, at the final rate
    lr_drops: Sequence[float] = ()  # shares of the epochs, after each of which the rate falls tenfold

    warmup_epochs: float  # the longest of these three is the warm-up
    min_warmup_batches: int
    min_warmup_updates: int = 0
    warmup_power: float = 1.0
    warmup_lr_fraction: float = 0.0
    warmup_bias_lr: float | None = None  # None: biases start as the others do

    weight_decay: float
    decay_biases: bool = False
    decay_norms: bool = False

    ema_decay: float  # 0 validates and saves the trained weights themselves
    ema_ramp: float

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type not in (bool, int, float, float | None) or (
                value is None and field.default is None
            ):
                continue
            if not _is_amount(value):
                wanted = "true or false" if field.type is bool else "a number that is not negative"
                raise OpenwaterError(f"recipe.{field.name} is {wanted}, not {value}.")
        if self.lr_decay not in list(DECAY_SHAPES):
            raise OpenwaterError(f"recipe.lr_decay is {' or '.join(DECAY_SHAPES)}, not {self.lr_decay}.")
        drops = self.lr_drops
        if not isinstance(drops, list | tuple) or not all(_is_amount(one) and one <= 1 for one in drops):
            raise OpenwaterError(f"recipe.lr_drops lists shares of the epochs, from 0 to 1, not {drops}.")

    @property
    def batches_per_update(self) -> int:
        """After the warm-up."""
        return self._accumulation(1.0)

    @abstractmethod
    def optimizer(self, model: nn.Module) -> torch.optim.Optimizer: ...

    def parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        """Biases, normalisation scales and the rest, split further where rates or decay differ."""
        backbone = set(getattr(model, "backbone", nn.Module()).parameters())
        groups: dict[tuple[_Role, float, bool], list[nn.Parameter]] = defaultdict(list)
        seen = set()  # a parameter may be shared between modules
        for module in model.modules():
            is_norm = _is_norm(module)
            for name, parameter in module.named_parameters(recurse=False):
                if not parameter.requires_grad or parameter in seen:
                    continue
                seen.add(parameter)
                role = _Role.BIAS if "bias" in name else _Role.SCALE if is_norm else _Role.WEIGHT
                factor = self.backbone_lr_factor if parameter in backbone else 1.0
                decays = self.decay_norms if is_norm else True
                if role is _Role.BIAS and not is_norm:
                    factor, decays = factor * self.bias_lr_factor, self.decay_biases
                groups[role, factor, decays].append(parameter)
        # A summed gradient grows with the images that an update really has, so the decay does too.
        decay = self.weight_decay
        if not self.average_loss:
            decay = decay * self.batch_size * self._accumulation(1.0) / self.images_per_update
        start = self.lr * self.warmup_lr_fraction
        bias_start = start if self.warmup_bias_lr is None else self.warmup_bias_lr
        return [
            {
                "params": groups[role, factor, decays],
                "lr_factor": factor,
                "warmup_lr": bias_start if role is _Role.BIAS else start,
                "weight_decay": decay if decays else 0,
            }
            # The last group has the plain rate, which is the one that the history shows.
            for role, factor, decays in sorted(groups, key=lambda key: (key[1] == 1, key[0]))
        ]

    def batches_in_epoch(self, images: int) -> int:
        return math.ceil(images / self.batch_size)

    def windows(self, epoch: int, images: int) -> list[range]:
        """The batches of an epoch of `images`, grouped by the update that they go into. None spills over."""
        windows = self._fill_windows(epoch, self.batches_in_epoch(images))
        if self.ends_in_scrap(epoch, images):
            windows[-2:] = [range(windows[-2].start, windows[-1].stop)]
        return windows

    def ends_in_scrap(self, epoch: int, images: int) -> bool:
        """Whether less than half an update is left over, which then joins the update before it.

        Clipping, averaging and Adam would each make a full-size step of those few images' noisy gradient.
        """
        batches = self.batches_in_epoch(images)
        last = self._fill_windows(epoch, batches)[-1]
        left_over = images - last.start * self.batch_size
        full = self._accumulation(self._warmth(epoch * batches + last[-1], batches)) * self.batch_size
        return last.start > 0 and left_over < full / 2

    def _fill_windows(self, epoch: int, batches: int) -> list[range]:
        windows, start = [], 0
        for stop in range(1, batches + 1):
            warmth = self._warmth(epoch * batches + stop - 1, batches)
            if stop - start >= self._accumulation(warmth) or stop == batches:
                windows.append(range(start, stop))
                start = stop
        return windows

    def set_rates(self, optimizer: torch.optim.Optimizer, epoch: int, batch: int, batches: int) -> None:
        """For the update that follows `batch` of the epoch's `batches`."""
        warmth = self._warmth(epoch * batches + batch, batches) ** self.warmup_power
        rate = self.rate(epoch, batch, batches)
        for group in optimizer.param_groups:
            # A stored group need not have a factor.
            group["lr"] = _between(group["warmup_lr"], rate, warmth) * group.get("lr_factor", 1)

    def rate(self, epoch: int, batch: int, batches: int) -> float:
        """Apart from the warm-up."""
        now, start = float(epoch), 0.0
        if self.smooth_decay:
            now, start = epoch + batch / batches, self._warmup_batches(batches) / batches
        length = self.epochs - self.hold_epochs - start
        # A run too short for its warm-up and its final epochs has no room to decay in.
        share = min(max((now - start) / length, 0), 1) if length > 0 else 0
        drops = sum(epoch >= round(drop * self.epochs) for drop in self.lr_drops)
        fraction = _between(1, self.final_lr_fraction, DECAY_SHAPES[self.lr_decay](share))
        return self.lr * fraction * DROP_FACTOR**drops

    def _warmup_batches(self, batches_per_epoch: int) -> int:
        by_updates = self.min_warmup_updates * self._accumulation(1.0)
        return max(round(self.warmup_epochs * batches_per_epoch), self.min_warmup_batches, by_updates)

    def _warmth(self, batch: int, batches_per_epoch: int) -> float:
        """How far the warm-up has come, from 0 to 1."""
        length = self._warmup_batches(batches_per_epoch)
        return min(batch / length, 1.0) if length else 1.0

    def _accumulation(self, warmth: float) -> int:
        """A sum's warm-up also starts from a single batch. An average's has no need to."""
        share = 1.0 if self.average_loss else warmth
        return max(round(_between(1, self.images_per_update / self.batch_size, share)), 1)


@dataclass(kw_only=True)
class SGDRecipe(Recipe):
    momentum: float
    warmup_momentum: float | None = None
    nesterov: bool = True

    def optimizer(self, model: nn.Module) -> torch.optim.SGD:
        nesterov = self.nesterov and self.momentum > 0
        groups = self.parameter_groups(model)
        return torch.optim.SGD(groups, self.lr, self.momentum, nesterov=nesterov, foreach=True)

    def set_rates(self, optimizer: torch.optim.Optimizer, epoch: int, batch: int, batches: int) -> None:
        super().set_rates(optimizer, epoch, batch, batches)
        if self.warmup_momentum is not None:
            warmth = self._warmth(epoch * batches + batch, batches)
            for group in optimizer.param_groups:
                group["momentum"] = _between(self.warmup_momentum, self.momentum, warmth)


@dataclass(kw_only=True)
class AdamWRecipe(Recipe):
    beta1: float = 0.9
    beta2: float = 0.999

    def optimizer(self, model: nn.Module) -> torch.optim.AdamW:
        groups = self.parameter_groups(model)
        return torch.optim.AdamW(groups, self.lr, (self.beta1, self.beta2), foreach=True)


@dataclass(kw_only=True)
class OptimizerRecipe(Recipe):
    """Any optimiser of torch's kind. The recipe gives it the parameters, learning rates and weight decay."""

    optim: partial[torch.optim.Optimizer]  # its class, with its own arguments

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.optim, partial):
            raise OpenwaterError(
                f"Name the optimiser as in recipe.optim._target_=torch.optim.RMSprop, not as {self.optim}."
            )
        for key in sorted(self.optim.keywords.keys() & {"lr", "weight_decay"}):
            raise OpenwaterError(f"recipe.optim.{key} would have no effect. Use recipe.{key}.")
        self._check_optimizer()

    def optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        return self.optim(self.parameter_groups(model), lr=self.lr)

    def _check_optimizer(self) -> None:
        """On one convolution's weight, so that a sweep is refused before any of it has trained."""
        name = self.optim.func.__name__
        try:
            optimizer = self.optimizer(nn.ParameterList([torch.zeros(1, 1, 1, 1)]))
        except Exception as error:  # a user's optimiser may raise anything
            raise OpenwaterError(f"{name} cannot train a detector as it is set: {error}") from error
        closure = signature(optimizer.step).parameters.get("closure")
        if closure and closure.default is closure.empty:
            raise OpenwaterError(f"{name} needs to compute the loss again, and an update has only one pass.")
        if isinstance(optimizer, torch.optim.SparseAdam):
            raise OpenwaterError(f"{name} needs sparse gradients, and a detector's are dense.")
        if self.weight_decay and "weight_decay" not in optimizer.defaults:
            raise OpenwaterError(f"{name} has no weight decay. Set recipe.weight_decay=0.")


def _is_norm(module: nn.Module) -> bool:
    """One of torch's normalisation layers, or a module that sets `is_scaling` to be treated as one."""
    return getattr(module, "is_scaling", False) or any(
        "Norm" in kind.__name__ and kind.__module__.startswith("torch.nn") for kind in type(module).__mro__
    )


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and value >= 0


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share
