"""Subtle-YOLOv8's neck: six stages, each resize, concatenate, C2f and attention."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from openwater.errors import OpenwaterError
from openwater.models.blocks.attention import MultiScaleAttention
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.resample import NearestUpsample
from openwater.models.contract import Channels, Pyramid, check_levels
from openwater.models.family import Family

LEVELS = (2, 3, 4, 5)
RELEASED_LEVELS = [2, 3, 4]


class _Steps(NamedTuple):
    resized: Tensor
    joined: Tensor
    mixed: Tensor
    output: Tensor


class _Stage(nn.Module):
    def __init__(self, resize: nn.Module, joined: int, level: int, family: Family) -> None:
        super().__init__()
        width = family.neck_channels(level)
        self.resize = resize
        self.block = family.neck_block(joined, width, level)
        self.attention = MultiScaleAttention(width)

    def forward(self, x: Tensor, lateral: Tensor) -> _Steps:
        resized = self.resize(x)
        joined = torch.cat([resized, lateral], 1)
        mixed = self.block(joined)
        return _Steps(resized, joined, mixed, self.attention(mixed))


class SubtleNeck(nn.Module):
    """Gives each level's last stage's output or, `as_released`, the maps that the authors' head reads.

    Two of those are at level 2, and come concatenated: see the head's `finest_parts`. The layers after the
    last of them are computed all the same, as the published cost has them.
    """

    def __init__(
        self, in_channels: Channels, levels: Sequence[int], family: Family, as_released: bool = False
    ) -> None:
        super().__init__()
        levels = check_levels(levels, in_channels)
        if not set(levels) <= set(LEVELS) <= set(in_channels):
            raise OpenwaterError(
                f"Subtle-YOLOv8's neck joins levels 2 to 5 and gives no other, but the backbone has "
                f"{sorted(in_channels)} and model.levels is {levels}."
            )
        if as_released and levels != RELEASED_LEVELS:
            raise OpenwaterError(
                f"As released, Subtle-YOLOv8's neck gives levels {RELEASED_LEVELS}. "
                f"For {levels}, set model.as_released=false."
            )
        self.as_released = as_released
        width = {level: family.neck_channels(level) for level in LEVELS}
        above = {4: in_channels[5], 3: width[4], 2: width[3]}
        self.top_down = nn.ModuleList(
            _Stage(NearestUpsample(arriving), arriving + in_channels[level], level, family)
            for level, arriving in above.items()
        )
        halved = {3: width[3], 4: width[4], 5: width[4]}
        lateral = {3: above[3] + in_channels[3], 4: width[4], 5: in_channels[5]}
        stages = [
            _Stage(
                ConvNorm(width[level - 1], halved[level], 3, 2), halved[level] + lateral[level], level, family
            )
            for level in range(3, 6 if as_released else levels[-1] + 1)
        ]
        self.bottom_up = nn.ModuleList(stages)
        self.channels = {level: width[level] for level in levels}
        if as_released:
            self.channels |= {2: above[2] + width[2], 4: halved[4] + lateral[4]}
            for unread in (stages[1].block, stages[1].attention, stages[2]):
                unread.requires_grad_(False)

    def forward(self, features: Pyramid) -> Pyramid:
        steps: dict[int, _Steps] = {}
        x = features[5]
        for level, stage in zip((4, 3, 2), self.top_down, strict=True):
            steps[level] = stage(x, features[level])
            x = steps[level].output
        laterals = {3: steps[3].joined, 4: steps[4].mixed, 5: features[5]}
        for level, stage in enumerate(self.bottom_up, 3):
            steps[level] = stage(steps[level - 1].output, laterals[level])
        if self.as_released:
            return {
                2: torch.cat([steps[2].resized, steps[2].output], 1),
                3: steps[3].mixed,
                4: steps[4].joined,
            }
        return {level: steps[level].output for level in self.channels}
