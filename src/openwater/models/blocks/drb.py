"""The dilated re-parameterisable block of UniRepLKNet (Ding et al., 2024)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from openwater.models.blocks.conv import ConvNorm

SIDE = 7
BRANCHES = [(7, 1), (5, 1), (3, 2), (3, 3)]  # kernel, dilation


class DRB(nn.Module):
    """Four depthwise branches in training, and one 7×7 convolution once fused."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            ConvNorm(channels, channels, kernel, groups=channels, dilation=dilation, activation=nn.Identity)
            for kernel, dilation in BRANCHES
        )

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (branch(x) for branch in self.branches)
        return sum(others, first)

    @torch.no_grad()
    def fused(self) -> nn.Module:
        branches: Any = self.branches
        merged, *others = (fuse_conv_bn_eval(branch.conv, branch.norm) for branch in branches)
        for conv in others:
            margin = SIDE // 2 - conv.padding[0]
            taps = slice(margin, SIDE - margin, conv.dilation[0])
            merged.weight[:, :, taps, taps] += conv.weight
            merged.bias += conv.bias
        return merged


class DRBUnit(nn.Sequential):
    """A bottleneck whose second convolution is a DRB."""

    def __init__(self, channels: int) -> None:
        super().__init__(ConvNorm(channels, channels, 3), DRB(channels))
