"""With AVX2, oneDNN takes a kernel's gradient from planar maps in half the time of channels-last ones."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight

from openwater.data.batches import Batch
from openwater.training.step import AnyStep, Losses
from openwater.training.temporary import replacing_forward

MIN_CHANNELS = 32  # with fewer, the two copies cost what the faster kernel saves


def planar_gradients_repay(device: torch.device, precision: str) -> bool:
    return device.type == "cpu" and precision == "fp32" and torch.backends.cpu.get_cpu_capability() == "AVX2"


class PlanarGradientStep:
    def __init__(self, step: AnyStep) -> None:
        self.step, self.detector = step, step.detector
        self.forwards = {
            layer: partial(_convolve, layer) for layer in self.detector.modules() if _gains(layer)
        }

    def __call__(self, batch: Batch) -> Losses:
        with replacing_forward(self.forwards):
            return self.step(batch)


def _gains(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.weight.requires_grad
        and layer.in_channels >= MIN_CHANNELS
        and min(layer.kernel_size) > 1
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and not isinstance(layer.padding, str)
    )


def _convolve(layer: Any, x: Tensor) -> Tensor:
    if x.ndim != 4:  # one image without a batch
        return nn.Conv2d.forward(layer, x)
    return _Convolution.apply(x, layer.weight, layer.bias, (layer.stride, layer.padding, layer.dilation))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Any) -> Tensor:
        context.save_for_backward(x, weight)
        context.geometry = geometry
        return torch.conv2d(x, weight, bias, *geometry)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (of_x, _, of_bias, _) = context.saved_tensors, context.needs_input_grad
        return (
            conv2d_input(x.shape, weight, gradient, *context.geometry) if of_x else None,
            conv2d_weight(_planar(x), weight.shape, _planar(gradient), *context.geometry),
            gradient.sum((0, 2, 3)) if of_bias else None,
            None,
        )


def _planar(x: Tensor) -> Tensor:
    """A row at a time first, which stays in the cache. One copy of a large map takes five times as long."""
    return x.transpose(1, 2).contiguous().transpose(1, 2).contiguous()
