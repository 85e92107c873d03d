"""The receptive field block (Liu et al., 2018), as a pooling block."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from openwater.models.blocks.conv import ConvNorm


class RFB(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 8
        wide = 2 * narrow
        self.branches = nn.ModuleList(
            [
                _branch(channels, [narrow, wide], dilation=1),
                _branch(channels, [narrow, wide], dilation=3),
                _branch(channels, [narrow, narrow // 2 * 3, wide], dilation=5),
            ]
        )
        self.merge = ConvNorm(3 * wide, channels, activation=nn.Identity)
        self.shortcut = ConvNorm(channels, channels, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        merged = self.merge(torch.cat([branch(x) for branch in self.branches], 1))
        return (0.1 * merged + self.shortcut(x)).relu()


def _branch(channels: int, widths: list[int], dilation: int) -> nn.Sequential:
    return nn.Sequential(
        ConvNorm(channels, widths[0], activation=nn.Identity),
        *(ConvNorm(a, b, 3, activation=nn.ReLU) for a, b in pairwise(widths)),
        ConvNorm(widths[-1], widths[-1], 3, dilation=dilation, activation=nn.Identity),
    )
