"""The blocks of Slim-neck (Li et al., 2022)."""

import torch
from torch import Tensor, nn

from openwater.models.blocks.conv import ConvNorm


class GSConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        half = out_channels // 2
        self.dense = ConvNorm(in_channels, half, kernel, stride)
        self.depthwise = ConvNorm(half, half, 5, groups=half)

    def forward(self, x: Tensor) -> Tensor:
        y = self.dense(x)
        both = torch.cat([y, self.depthwise(y)], 1)
        return torch.cat([both[:, 0::2], both[:, 1::2]], 1)


class VoVGSCSP(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        half = out_channels // 2
        self.reduce = ConvNorm(in_channels, half)
        self.deep = nn.Sequential(GSConv(half, half), GSConv(half, half, 3))
        self.shortcut = ConvNorm(half, half, activation=nn.Identity)
        self.direct = ConvNorm(in_channels, half)
        self.merge = ConvNorm(out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.reduce(x)
        return self.merge(torch.cat([self.direct(x), self.deep(y) + self.shortcut(y)], 1))
