"""The layers whose gradients torch gets wrong in bf16 on a CPU, without an error. They run in fp32."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


def fp32_forwards(model: nn.Module) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
    forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
    for layer in model.modules():
        if isinstance(layer, nn.LayerNorm):  # its parameters' gradients are summed over the rows in bf16
            forwards[layer] = partial(_in_fp32, layer)
        elif isinstance(layer, nn.Conv2d) and layer.groups > 1 and max(layer.dilation) > 1:
            forwards[layer] = partial(_in_fp32, layer)  # wrong on channels-last maps from about 30 cells
        elif isinstance(layer, nn.Conv2d) and layer.stride[1] > 1:
            forwards[layer] = partial(_strided, layer)
    return forwards


def _strided(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """On a map narrower than the stride, part of the kernel's gradient is left unwritten."""
    return _in_fp32(layer, x) if x.shape[-1] < layer.stride[1] else type(layer).forward(layer, x)


def _in_fp32(layer: nn.Module, x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(layer).forward(layer, x.float()).to(x.dtype)
