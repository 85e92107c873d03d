"""Where a part of a detector attends, and how much of the image one of its cells sees."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.errors import OpenwaterError, suggest
from openwater.evaluation.part_hooks import watching
from openwater.models.detector import Detector

EXPLAINED = 0.25  # a heat map explains the anchors that score at least this share of the best


def heat_map(
    detector: Detector, images: Tensor, path: str, level: int | None = None, label: int | None = None
) -> Tensor:
    """(B, H, W) in [0, 1]: how much each place in the output of the module at `path` adds to the detections.

    This is LayerCAM (Jiang et al., 2021). It weighs each place by its own gradient, where Grad-CAM's one
    weight per channel would let the open water outvote an object of a few cells.
    """
    with _traced(detector, path, level) as (model, maps):
        scores = model.head.decode(model(images.detach().requires_grad_()))[1]
        scores = scores.amax(2) if label is None else scores[..., label]
        explained = scores * (scores >= EXPLAINED * scores.amax(1, keepdim=True))
        # A module that only shapes boxes has no gradient here, and gets an empty map.
        gradients = torch.autograd.grad(explained.sum(), maps, materialize_grads=True)
    layers = [
        (gradient.relu() * x.detach()).sum(1, keepdim=True).relu()
        for gradient, x in zip(gradients, maps, strict=True)
    ]
    heat = torch.cat([F.interpolate(layer, images.shape[2:], mode="bilinear") for layer in layers], 1).sum(1)
    return _peak_at_one(heat)


def receptive_field(detector: Detector, images: Tensor, path: str, level: int | None = None) -> Tensor:
    """(H, W) in [0, 1]: how much each pixel moves the middle cell of that output (Luo et al., 2016).

    It is the mean over `images`. Of a pyramid, it takes the coarsest level unless `level` is given.
    """
    images = images.detach().requires_grad_()
    with _traced(detector, path, level) as (model, maps):
        model(images)
        x = min(maps, key=lambda x: x.shape[2])
        (gradient,) = torch.autograd.grad(x[:, :, x.shape[2] // 2, x.shape[3] // 2].sum(), images)
    return _peak_at_one(gradient.abs().sum((0, 1)))


def field_side(field: Tensor, share: float = 0.9) -> int:
    """The side in pixels of the smallest square around a field's centre of mass that holds `share` of it."""
    mass = field.double() / field.sum().clamp(min=1e-30)
    rows, columns = torch.meshgrid(*map(torch.arange, field.shape), indexing="ij")
    distances = torch.maximum(*((axis - (axis * mass).sum().round()).abs() for axis in (rows, columns)))
    within = torch.bincount(distances.long().flatten(), mass.flatten()).cumsum(0)
    return min(2 * int(torch.searchsorted(within, share)) + 1, max(field.shape))


@contextmanager
def _traced(detector: Detector, path: str, level: int | None) -> Iterator[tuple[Detector, list[Tensor]]]:
    """A copy to differentiate, and the feature maps that its module at `path` will give."""
    model = copy.deepcopy(detector).eval().requires_grad_(False)
    modules = dict(model.named_modules())
    if path not in modules or type(modules[path]).forward is nn.Module.forward:  # a mere list never runs
        raise OpenwaterError(
            f"The model has no part {path} that runs. {suggest(path, filter(None, modules))}"
        )
    maps: list[Tensor] = []

    def keep(output: Any) -> Any:
        if isinstance(output, dict):
            if level is not None and level not in output:
                raise OpenwaterError(f"The {path} has the levels {list(output)}, not {level}.")
            return {key: keep(x) if level in (None, key) else x for key, x in output.items()}
        if not isinstance(output, Tensor) or output.ndim != 4:
            raise OpenwaterError(
                f"The {path} gives no feature map. Choose the backbone, the neck or a part of one."
            )
        maps.append(output)
        return output.clone()  # whatever follows may work in place

    with torch.enable_grad(), watching(modules[path], keep):
        yield model, maps


def _peak_at_one(maps: Tensor) -> Tensor:
    return maps / maps.amax((-2, -1), keepdim=True).clamp(min=1e-30)
