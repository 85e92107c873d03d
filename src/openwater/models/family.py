"""Block families: a model's width, depth and kind of block, which its backbone and neck share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import nn

from openwater.models.blocks.chain import Chain
from openwater.models.blocks.cib import CompactInvertedBlock, DecoupledDownsample
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.gelan import GELAN, AveragedDownsample
from openwater.models.blocks.split import CSP, C2f, C3k2, Unit
from openwater.models.blocks.yoloow import RepAggregation


@dataclass
class Family(ABC):
    width: float
    depth: float
    max_channels: int = 1024

    def channels(self, nominal: int) -> int:
        return 8 * math.ceil(min(nominal, self.max_channels) * self.width / 8)

    def level_channels(self, level: int) -> int:
        """The usual width of a level: nominally 64 at level 1, doubling with each level."""
        return self.channels(32 << level)

    def neck_channels(self, level: int) -> int:
        return self.level_channels(level)

    def halved_channels(self, level: int) -> int:
        """The width at which a neck's bottom-up path arrives at a level."""
        return self.neck_channels(level - 1)

    def repeats(self, nominal: int) -> int:
        return max(round(nominal * self.depth), 1)

    @property
    def is_wide(self) -> bool:
        """From size m on, every C3k2 is a deep one."""
        return self.width >= 1

    def conv(self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> nn.Module:
        return ConvNorm(in_channels, out_channels, kernel, stride)

    def neck_downsample(self, in_channels: int, out_channels: int, level: int) -> nn.Module:
        """The layer that leads to `level`."""
        return self.conv(in_channels, out_channels, 3, 2)

    @abstractmethod
    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        """The block with which a neck mixes concatenated maps."""


class C2fFamily(Family):
    """YOLOv8's."""

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        return C2f(in_channels, out_channels, self.repeats(3), unit=unit)


class C3k2Family(Family):
    """YOLO11's."""

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        return C3k2(in_channels, out_channels, self.repeats(2), deep=level == 5 or self.is_wide, unit=unit)


class CSPFamily(Family):
    """YOLOv5's and YOLOX's."""

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        return CSP(in_channels, out_channels, self.repeats(3), unit=unit)


class ChainFamily(Family):
    """YOLOv6's."""

    def neck_channels(self, level: int) -> int:
        return self.level_channels(level - 1)

    def conv(self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> nn.Module:
        return ConvNorm(in_channels, out_channels, kernel, stride, activation=nn.ReLU)

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        return Chain(in_channels, out_channels, self.repeats(12), unit)


class GELANFamily(Family):
    """YOLOv9's, whose widths stop doubling after level 3."""

    def level_channels(self, level: int) -> int:
        return super().level_channels(level) if level <= 3 else self.channels(128 * (level - 1))

    def halved_channels(self, level: int) -> int:
        return self.neck_channels(level) // 2

    def neck_downsample(self, in_channels: int, out_channels: int, level: int) -> nn.Module:
        return AveragedDownsample(in_channels, out_channels)

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        return GELAN(in_channels, out_channels, self.repeats(3), unit)


class CIBFamily(C2fFamily):
    """YOLOv10's: YOLOv8's, with cheaper layers at level 5."""

    def neck_downsample(self, in_channels: int, out_channels: int, level: int) -> nn.Module:
        if level == 5:
            return DecoupledDownsample(in_channels, out_channels)
        return super().neck_downsample(in_channels, out_channels, level)

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        own = CompactInvertedBlock if level == 5 else None
        return super().neck_block(in_channels, out_channels, level, unit or own)


class RepFamily(Family):
    """YoloOW's."""

    def neck_channels(self, level: int) -> int:
        return self.level_channels(level - 1)

    def neck_block(
        self, in_channels: int, out_channels: int, level: int, unit: Unit | None = None
    ) -> nn.Module:
        return RepAggregation(in_channels, out_channels, out_channels // 2, dense=True, unit=unit)
