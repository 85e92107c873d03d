"""HGNetV2, the backbone of RT-DETR (Zhao et al., 2024), with two units a block as in DFLM-YOLO's Table 3."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.backbones.staged import StagedBackbone
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.split import Unit
from openwater.models.family import Family

ConvReLU = partial(ConvNorm, activation=nn.ReLU)


class HGStem(nn.Module):
    def __init__(self, hidden: int, out_channels: int) -> None:
        super().__init__()
        self.entry = ConvReLU(3, hidden, 3, 2)
        self.squeeze = ConvReLU(hidden, hidden // 2, 2)
        self.expand = ConvReLU(hidden // 2, hidden, 2)
        self.merge = nn.Sequential(ConvReLU(2 * hidden, hidden, 3, 2), ConvReLU(hidden, out_channels))

    def forward(self, images: Tensor) -> Tensor:
        x = F.pad(self.entry(images), (0, 1, 0, 1))
        convolved = self.expand(F.pad(self.squeeze(x), (0, 1, 0, 1)))
        return self.merge(torch.cat([F.max_pool2d(x, 2, 1), convolved], 1))


class HGBlock(nn.Module):
    def __init__(
        self, in_channels: int, hidden: int, out_channels: int, *, light: bool = False, shortcut: bool = False
    ) -> None:
        super().__init__()

        def unit(channels: int) -> nn.Module:
            if not light:
                return ConvReLU(channels, hidden, 3)
            return nn.Sequential(
                ConvNorm(channels, hidden, activation=nn.Identity), ConvReLU(hidden, hidden, 5, groups=hidden)
            )

        self.shortcut = shortcut
        self.first = unit(in_channels)
        self.second = unit(hidden)
        self.merge = nn.Sequential(
            ConvReLU(in_channels + 2 * hidden, out_channels // 2), ConvReLU(out_channels // 2, out_channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        first = self.first(x)
        y = self.merge(torch.cat([x, first, self.second(first)], 1))
        return x + y if self.shortcut else y


class HGNetV2Backbone(StagedBackbone):
    def __init__(
        self,
        family: Family,
        pooling: Unit,
        attention: Unit | None = None,
        attention_levels: Sequence[int] = (3, 4, 5),
    ) -> None:
        def halve(channels: int) -> nn.Module:
            return ConvNorm(channels, channels, 3, 2, groups=channels, activation=nn.Identity)

        c2, c3, c4, c5 = map(family.channels, (128, 512, 1024, 2048))
        h2, h3, h4, h5 = map(family.channels, (48, 96, 192, 384))
        stages = {
            2: nn.Sequential(HGStem(family.channels(32), h2), HGBlock(h2, h2, c2)),
            3: nn.Sequential(halve(c2), HGBlock(c2, h3, c3)),
            4: nn.Sequential(
                halve(c3),
                HGBlock(c3, h4, c4, light=True),
                *(HGBlock(c4, h4, c4, light=True, shortcut=True) for _ in range(2)),
            ),
            5: nn.Sequential(halve(c4), HGBlock(c4, h5, c5, light=True), pooling(c5)),
        }
        super().__init__(stages, {2: c2, 3: c3, 4: c4, 5: c5}, attention, attention_levels)
