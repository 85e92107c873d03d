"""The path aggregation neck (Liu et al., 2018): top-down, then bottom-up.

MFEF-YOLO's IMFFNet is this neck with `output_unit=FasterBlock, upsample=DySample, fusion=CMFFM`,
and Slim-neck is this neck with `block=VoVGSCSP, downsample=GSConv`.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.resample import NearestUpsample
from openwater.models.blocks.split import Unit
from openwater.models.contract import Channels, Pyramid, check_levels
from openwater.models.family import Family


class _Node(nn.Module):
    """Resizes the map that travels along the path, and mixes it with one level of a lateral pyramid."""

    def __init__(self, level: int, resize: nn.Module, fusion: nn.Module | None, block: nn.Module) -> None:
        super().__init__()
        self.level = level
        self.resize = resize
        self.fusion = fusion
        self.block = block

    def forward(self, x: Tensor, laterals: Pyramid) -> Tensor:
        lateral = laterals[self.level]
        if self.fusion is not None:
            lateral = self.fusion(laterals.get(self.level - 1), lateral, laterals.get(self.level + 1))
        return self.block(torch.cat([self.resize(x), lateral], 1))


class PAN(nn.Module):
    """`output_unit` and `fusion` apply to the output nodes: the last top-down one and all bottom-up."""

    def __init__(
        self,
        in_channels: Channels,
        levels: Sequence[int],
        family: Family,
        *,
        block: Callable[[int, int], nn.Module] | None = None,
        output_unit: Unit | None = None,
        upsample: Callable[[int], nn.Module] = NearestUpsample,
        downsample: Callable[[int, int, int, int], nn.Module] = ConvNorm,
        fusion: Callable[[int, int, int], nn.Module] | None = None,
        out_channels: Channels | None = None,
    ) -> None:
        super().__init__()
        levels = check_levels(levels, in_channels)
        finest, top = levels[0], max(in_channels)

        def node(
            level: int, resize: nn.Module, arriving: int, laterals: Channels, is_output: bool
        ) -> tuple[_Node, int]:
            width = family.level_channels(level)
            fuse, unit = None, None
            if is_output:
                width, unit = (out_channels or {}).get(level, width), output_unit
                if fusion:
                    fuse = fusion(laterals.get(level - 1, 0), laterals[level], laterals.get(level + 1, 0))
            joined = arriving + laterals[level]
            mix = block(joined, width) if block else family.neck_block(joined, width, level, unit)
            return _Node(level, resize, fuse, mix), width

        inner = {top: in_channels[top]}
        self.top_down = nn.ModuleList()
        for level in range(top - 1, finest - 1, -1):
            above = inner[level + 1]
            step, inner[level] = node(level, upsample(above), above, in_channels, level == finest)
            self.top_down.append(step)

        outer = {finest: inner[finest]}
        self.bottom_up = nn.ModuleList()
        for level in range(finest + 1, levels[-1] + 1):
            halved = family.level_channels(level - 1)
            step, outer[level] = node(level, downsample(outer[level - 1], halved, 3, 2), halved, inner, True)
            self.bottom_up.append(step)

        self.channels = {level: outer[level] for level in levels}

    def forward(self, features: Pyramid) -> Pyramid:
        level = max(features)
        inner = {level: features[level]}
        for step in self.top_down:
            level -= 1
            inner[level] = step(inner[level + 1], features)
        outer = {level: inner[level]}
        for step in self.bottom_up:
            level += 1
            outer[level] = step(outer[level - 1], inner)
        return {level: outer[level] for level in self.channels}
