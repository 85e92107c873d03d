"""The pooling blocks that end a backbone: SPPF, its descendants, and what MFEF-YOLO compares them with."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.blocks.conv import ConvNorm, SeparableConv, named_activation
from openwater.models.blocks.split import Unit


def pool_three_times(x: Tensor) -> list[Tensor]:
    """`x` and its maxima over 5, 9 and 13 pixels."""
    maps = [x]
    for _ in range(3):
        maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
    return maps


class SPPF(nn.Module):
    """With `attention=LSKA` this is SPPF-LSKA, and with `global_context` YOLO-Remote's Efficient-SPPF.

    `linear_entry` leaves out the first layer's activation, as some releases of Ultralytics do.
    """

    def __init__(
        self,
        channels: int,
        attention: Unit | None = None,
        global_context: bool = False,
        activation: str = "silu",
        linear_entry: bool = False,
    ) -> None:
        super().__init__()
        half = channels // 2
        pooled = (6 if global_context else 4) * half
        self.global_context = global_context
        entry_activation = nn.Identity if linear_entry else named_activation(activation)
        self.reduce = ConvNorm(channels, half, activation=entry_activation)
        self.attention = attention(pooled) if attention else nn.Identity()
        self.merge = ConvNorm(pooled, channels, activation=named_activation(activation))

    def forward(self, x: Tensor) -> Tensor:
        y = self.reduce(x)
        maps = pool_three_times(y)
        if self.global_context:
            maps += [y.amax((2, 3), keepdim=True).expand_as(y), y.mean((2, 3), keepdim=True).expand_as(y)]
        return self.merge(self.attention(torch.cat(maps, 1)))


class LSKA(nn.Module):
    """Large separable kernel attention (Lau et al., 2024), with a reach of 11 pixels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        strips = [((1, 3), 1), ((3, 1), 1), ((1, 5), 2), ((5, 1), 2)]
        self.gate = nn.Sequential(
            *(
                nn.Conv2d(channels, channels, kernel, padding="same", dilation=dilation, groups=channels)
                for kernel, dilation in strips
            ),
            nn.Conv2d(channels, channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class DBSPPF(nn.Module):
    """MFEF-YOLO's dual-branch SPPF. The branches share an entry, and one convolution serves three times."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.reduce = ConvNorm(channels, half)
        self.merge_pools = ConvNorm(4 * half, channels)
        self.separable = SeparableConv(half, half)
        self.expand = ConvNorm(half, channels)
        self.merge = ConvNorm(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        t, b1, b2, b3 = pool_three_times(self.reduce(x))
        b4 = self.merge_pools(torch.cat([b1, b2, b3, t], 1))
        t1 = t + b1
        t2 = t1 + b2 + self.separable(t1)
        t3 = t2 + b3 + self.separable(t2)
        t4 = self.expand(self.separable(t3) * t)
        return self.merge(torch.cat([t4, b4], 1))


class RFB(nn.Module):
    """The receptive field block (Liu et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 8
        wide = 2 * narrow
        self.branches = nn.ModuleList(
            [
                _rfb_branch(channels, [narrow, wide], dilation=1),
                _rfb_branch(channels, [narrow, wide], dilation=3),
                _rfb_branch(channels, [narrow, narrow // 2 * 3, wide], dilation=5),
            ]
        )
        self.merge = ConvNorm(3 * wide, channels, activation=nn.Identity)
        self.shortcut = ConvNorm(channels, channels, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        merged = self.merge(torch.cat([branch(x) for branch in self.branches], 1))
        return (0.1 * merged + self.shortcut(x)).relu()


def _rfb_branch(channels: int, widths: list[int], dilation: int) -> nn.Sequential:
    return nn.Sequential(
        ConvNorm(channels, widths[0], activation=nn.Identity),
        *(ConvNorm(a, b, 3, activation=nn.ReLU) for a, b in pairwise(widths)),
        ConvNorm(widths[-1], widths[-1], 3, dilation=dilation, activation=nn.Identity),
    )


class FocalModulation(nn.Module):
    """Focal modulation (Yang et al., 2022)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.split = nn.Conv2d(channels, 2 * channels + 3, 1)
        self.near = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.far = nn.Conv2d(channels, channels, 5, padding=2, groups=channels, bias=False)
        self.modulator = nn.Conv2d(channels, channels, 1)
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, z0, g1, g2, g3 = self.split(x).split([self.channels, self.channels, 1, 1, 1], 1)
        z1 = F.gelu(self.near(z0))
        z2 = F.gelu(self.far(z1))
        z3 = F.gelu(z2.mean((2, 3), keepdim=True))
        return self.project(query * self.modulator(g1 * z1 + g2 * z2 + g3 * z3))


class NoPooling(nn.Identity):
    """For backbones whose authors use no pooling block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
