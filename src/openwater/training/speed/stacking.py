"""Several batches in one pass, with the batch-norm statistics, drop-path and loss of each batch alone."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils._pytree import tree_flatten, tree_unflatten

from openwater.boxes import Targets
from openwater.data.batches import Batch
from openwater.errors import OpenwaterError
from openwater.models.detector import Detector
from openwater.training.step import Losses, Step, pad_targets
from openwater.training.temporary_changes import leaving_no_trace, replacing_forward

DROP_PATHS = ("StochasticDepth", "DropPath")  # torchvision's and timm's, which is slow to import


def stack_batches(batches: Sequence[Batch]) -> Batch:
    """Batches of one size, along a new first dimension."""
    slots = max(batch.targets.labels.shape[1] for batch in batches)
    footprint = max(batch.targets.footprint for batch in batches)
    boxes, labels, _ = zip(*(pad_targets(batch.targets, slots, footprint) for batch in batches), strict=True)
    images = torch.stack([batch.images for batch in batches])
    return Batch(images, Targets(torch.stack(boxes), torch.stack(labels), footprint))


def unstack_losses(losses: Losses) -> list[Losses]:
    return [dict(zip(losses, row, strict=True)) for row in zip(*losses.values(), strict=True)]


def is_per_batch(module: nn.Module) -> bool:
    """Whether this is a layer that `StackedStep` keeps apart for each batch."""
    return isinstance(module, _BatchNorm) or type(module).__name__ in DROP_PATHS


class StackedStep(Step):
    """Takes a stack of `count` batches and gives a loss for each. One batch takes the plain step."""

    def __init__(self, detector: Detector, precision: str, count: int, loss_scale: Tensor | None) -> None:
        super().__init__(detector, precision, loss_scale)
        self.count = count
        self.norms: list[_Norm] = []
        self.drop_paths: list[_DropPath] = []

    def find_layers(self, batch: Batch) -> None:
        """Notes the layers that are per batch, in the order of their first use, from a pass over one."""
        names = {module: name for name, module in self.detector.named_modules() if is_per_batch(module)}
        calls: list[nn.Module] = []
        hooks = [module.register_forward_pre_hook(lambda layer, _: calls.append(layer)) for module in names]
        with leaving_no_trace(self.detector), torch.no_grad():
            self.outputs(batch.images)
        for hook in hooks:
            hook.remove()
        uses = Counter(calls)
        for layer in uses:
            if uses[layer] > 1 and not is_ordinary_norm(layer):
                raise OpenwaterError(f"{names[layer]} is used more than once in a pass")
        self.norms = [_Norm(one, self.count, uses[one]) for one in uses if isinstance(one, _BatchNorm)]
        self.drop_paths = [_DropPath(one) for one in uses if not isinstance(one, _BatchNorm)]

    def losses(self, batch: Batch) -> Losses:
        if batch.images.ndim == 4:
            return super().losses(batch)
        (count, size), (boxes, labels, footprint) = batch.images.shape[:2], batch.targets
        self.draw(count, size, batch.images.device)
        outputs = self.stacked_outputs(batch.images)
        each = [
            self.detector.head.loss(own, Targets(boxes[number], labels[number], footprint))
            for number, own in enumerate(_divided(outputs, count, size))
        ]
        return {name: torch.stack([losses[name] for losses in each]) for name in each[0]}

    def draw(self, count: int, size: int, device: torch.device) -> None:
        """Drop-path's factors, beforehand: the plain step draws all of one batch's before the next one's."""
        ones = torch.ones(size, device=device)
        drawn = [[layer.module(ones) for layer in self.drop_paths] for _ in range(count)]
        for layer, factors in zip(self.drop_paths, zip(*drawn, strict=True), strict=True):
            layer.factors = torch.cat(factors)

    def stacked_outputs(self, images: Tensor) -> Any:
        for norm in self.norms:
            norm.use = 0
        layers: list[_Norm | _DropPath] = [*self.norms, *self.drop_paths]
        with replacing_forward({layer.module: layer.forward for layer in layers if layer.module.training}):
            return self.outputs(images.flatten(0, 1))


def _divided(outputs: Any, count: int, size: int) -> list[Any]:
    """Each batch's share of every tensor that has a row per image, with all else as it is."""
    leaves, structure = tree_flatten(outputs)
    shares = [
        leaf.split(size) if isinstance(leaf, Tensor) and leaf.shape[:1] == (count * size,) else [leaf] * count
        for leaf in leaves
    ]
    return [tree_unflatten(own, structure) for own in zip(*shares, strict=True)]


class _DropPath:
    factors: Tensor  # one per image

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factors.to(x.dtype).view(-1, *[1] * (x.ndim - 1))


def is_ordinary_norm(module: nn.Module) -> bool:
    return (
        type(module) is nn.BatchNorm2d
        and module.affine
        and module.track_running_stats
        and bool(module.momentum)
    )


class _Norm:
    def __init__(self, module: nn.Module, count: int, uses: int) -> None:
        self.module, self.count, self.uses = module, count, uses
        self.is_ordinary = is_ordinary_norm(module)
        self.use = 0  # within this pass

    def forward(self, x: Tensor) -> Tensor:
        # The formula is fast once compiled. Eagerly, torch's own kernel needs far less memory.
        if self.is_ordinary and (self.uses > 1 or torch.compiler.is_compiling()):
            self.use += 1
            return normalize_each(self.module, x, self.count, self.use, self.uses)
        return torch.cat([type(self.module).forward(self.module, own) for own in x.chunk(self.count)])


def normalize_each(norm: Any, x: Tensor, count: int, use: int = 1, uses: int = 1) -> Tensor:
    """What `nn.BatchNorm2d` does to each of `count` batches in training, at its `use` of `uses` a pass."""
    values = x.permute(0, 2, 3, 1).reshape(count, -1, x.shape[1]).float()  # (count, B·H·W, C)
    variance, mean = torch.var_mean(values, 1, correction=0, keepdim=True)
    with torch.no_grad():
        kept, size = 1 - norm.momentum, values.shape[1]
        # Each update of the running statistics fades with every one that the plain step makes after it.
        later_updates = torch.arange(count, 0, -1, device=x.device).view(-1, 1, 1) * uses - use
        weights, fading = norm.momentum * kept**later_updates, kept ** (count * uses) if use == 1 else 1
        for running, each in ((norm.running_mean, mean), (norm.running_var, variance * size / (size - 1))):
            running.copy_(running * fading + (weights * each).sum((0, 1)))
        norm.num_batches_tracked.add_(count)
    normalized = (values - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias
    return normalized.to(x.dtype).view(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2)
