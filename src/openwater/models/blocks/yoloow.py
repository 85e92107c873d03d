"""The blocks of YoloOW, a detector for open water that descends from YOLOv7."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.pooling import pool_three_times
from openwater.models.blocks.rep import FadingReLU, RepConv
from openwater.models.blocks.split import Unit


class RepAggregation(nn.Module):
    """Merges two entries, u and v, with the steps y1 to y4 of a chain on v.

    A backbone's takes y4 and y2. A neck's is `dense`: it takes all four, and its entries are twice as wide.
    """

    def __init__(
        self, in_channels: int, out_channels: int, hidden: int, dense: bool = False, unit: Unit | None = None
    ) -> None:
        super().__init__()
        entry = 2 * hidden if dense else hidden
        self.every = 1 if dense else 2
        self.u, self.v = ConvNorm(in_channels, entry), ConvNorm(in_channels, entry)
        self.chain = nn.ModuleList([RepConv(entry, hidden, activation=FadingReLU)])
        for activation in (nn.SiLU, FadingReLU, nn.SiLU):
            self.chain.append(unit(hidden) if unit else RepConv(hidden, hidden, activation=activation))
        self.merge = ConvNorm(2 * entry + 4 // self.every * hidden, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.v(x)]
        for layer in self.chain:
            steps.append(layer(steps[-1]))
        return self.merge(torch.cat([*steps[:: -self.every], self.u(x)], 1))


class SPPC(nn.Module):
    """Spatial pyramid pooling inside a cross-stage block. It can narrow a wider input by itself."""

    def __init__(self, channels: int, in_channels: int | None = None) -> None:
        super().__init__()
        self.before = nn.Sequential(
            ConvNorm(in_channels or channels, channels),
            ConvNorm(channels, channels, 3),
            ConvNorm(channels, channels),
        )
        self.after = nn.Sequential(ConvNorm(4 * channels, channels), ConvNorm(channels, channels, 3))
        self.direct = ConvNorm(in_channels or channels, channels)
        self.merge = ConvNorm(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.after(torch.cat(pool_three_times(self.before(x)), 1))
        return self.merge(torch.cat([pooled, self.direct(x)], 1))


class ThreeScaleJunction(nn.Module):
    """Brings a level and its two neighbours to one width and size. `finer` is 0 if there is no such level."""

    def __init__(self, finer: int, own: int, coarser: int, width: int) -> None:
        super().__init__()
        self.finer = ConvNorm(finer, width) if finer else None
        self.own, self.coarser = ConvNorm(own, width), ConvNorm(coarser, width)
        self.out_channels = (3 if finer else 2) * width

    def forward(self, finer: Tensor | None, own: Tensor, coarser: Tensor) -> Tensor:
        sampled = [] if self.finer is None else [self.finer(finer)[:, :, ::2, ::2]]
        return torch.cat([*sampled, self.own(own), F.interpolate(self.coarser(coarser), scale_factor=2.0)], 1)
