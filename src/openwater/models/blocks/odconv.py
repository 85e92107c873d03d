"""Omni-dimensional dynamic convolution (Li et al., 2022) with one kernel, as MFEF-YOLO uses it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.blocks.conv import ConvNorm


class _PerImageNorm(nn.BatchNorm2d):
    """Sees one value per image. A batch of one has no statistics of its own, so it takes the running ones."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.shape[0] == 1:
            assert self.running_mean is not None
            assert self.running_var is not None
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class ODConv(nn.Module):
    """y = α_f ⊙ ((α_s ⊙ W) ∗ (α_c ⊙ x)), with the three gates computed from each image."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3) -> None:
        super().__init__()
        hidden = max(in_channels // 16, 16)
        self.kernel = kernel
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, kernel, kernel))
        self.squeeze = ConvNorm(in_channels, hidden, activation=nn.ReLU)
        self.squeeze.norm = _PerImageNorm(hidden, self.squeeze.norm.eps, self.squeeze.norm.momentum)
        self.channel_gate = nn.Conv2d(hidden, in_channels, 1)
        self.filter_gate = nn.Conv2d(hidden, out_channels, 1)
        self.spatial_gate = nn.Conv2d(hidden, kernel * kernel, 1)
        for name, parameter in self.named_parameters():
            if parameter.ndim == 4:
                nn.init.kaiming_normal_(parameter, mode="fan_out")
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        z = self.squeeze(x.mean((2, 3), keepdim=True))
        per_channel = self.channel_gate(z).sigmoid()[:, None]
        per_filter = self.filter_gate(z).sigmoid()[:, :, None]
        per_tap = self.spatial_gate(z).sigmoid().reshape(-1, 1, 1, self.kernel, self.kernel)
        # The kernel is far smaller than the map, so it takes all three gates.
        kernels = self.weight * (per_filter * per_channel * per_tap)  # (B, out, in, k, k)
        convolve = convolve_as_product if torch.compiler.is_exporting() else convolve_as_groups
        return convolve(x, kernels)


def convolve_as_groups(x: Tensor, kernels: Tensor) -> Tensor:
    """Each image with its own kernel, as one grouped convolution. An export would freeze the batch size."""
    batch, _, height, width = x.shape
    side_by_side = x.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)  # channels-last
    y = F.conv2d(side_by_side, kernels.flatten(0, 1), padding=kernels.shape[-1] // 2, groups=batch)
    return y.reshape(batch, -1, height, width).contiguous(memory_format=torch.channels_last)


def convolve_as_product(x: Tensor, kernels: Tensor) -> Tensor:
    """The same for any batch size, as a matrix product with shifted copies of the map."""
    height, width, side = *x.shape[2:], kernels.shape[-1]
    padded = F.pad(x, [side // 2] * 4)
    shifts = [padded[:, :, i : i + height, j : j + width] for i in range(side) for j in range(side)]
    y = kernels.permute(0, 1, 3, 4, 2).flatten(2) @ torch.cat(shifts, 1).flatten(2)
    return y.unflatten(2, (height, width))
