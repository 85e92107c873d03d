"""The asymptotic feature pyramid (Yang et al., 2023). With DRB-C2f blocks it is DFLM-YOLO's LMFN."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.errors import OpenwaterError
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.split import C2f, Unit
from openwater.models.contract import Channels, Pyramid, check_levels
from openwater.models.family import Family

VOTE_CHANNELS = 8


class ResidualStack(nn.Module):
    """AFPN's own block: four residual units."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.units = nn.ModuleList(
            nn.Sequential(
                ConvNorm(channels, channels, 3), ConvNorm(channels, channels, 3, activation=nn.Identity)
            )
            for _ in range(4)
        )

    def forward(self, x: Tensor) -> Tensor:
        for unit in self.units:
            x = F.silu(x + unit(x))
        return x


class C2fBlock(C2f):
    def __init__(self, channels: int, unit: Unit | None = None) -> None:
        super().__init__(channels, channels, unit=unit)


class AdaptiveFusion(nn.Module):
    """Brings every member to one level, and sums them with weights chosen per pixel."""

    def __init__(self, members: Channels, level: int) -> None:
        super().__init__()
        channels = members[level]

        def align(source: int) -> nn.Module:
            ratio = 2 ** abs(source - level)
            if source < level:
                return ConvNorm(members[source], channels, ratio, ratio, padding=0)
            if source > level:
                upsample = nn.Upsample(scale_factor=ratio, mode="bilinear")
                return nn.Sequential(ConvNorm(members[source], channels), upsample)
            return nn.Identity()

        self.align = nn.ModuleDict({str(source): align(source) for source in members})
        self.votes = nn.ModuleList(ConvNorm(channels, VOTE_CHANNELS) for _ in members)
        self.weigh = nn.Conv2d(VOTE_CHANNELS * len(members), len(members), 1)
        self.merge = ConvNorm(channels, channels, 3)

    def forward(self, features: Pyramid) -> Tensor:
        maps = [align(features[int(source)]) for source, align in self.align.items()]
        votes = torch.cat([vote(x) for vote, x in zip(self.votes, maps, strict=True)], 1)
        weights = self.weigh(votes).softmax(1).to(votes.dtype).split(1, 1)
        first, *others = (weight * x for weight, x in zip(weights, maps, strict=True))
        return self.merge(sum(others, first))


class AFPN(nn.Module):
    """Fuses the two finest levels, then the three finest, and so on up to the backbone's coarsest."""

    def __init__(
        self, in_channels: Channels, levels: Sequence[int], family: Family, block: Unit = ResidualStack
    ) -> None:
        super().__init__()
        levels = check_levels(levels, in_channels)
        widths = {level: width // 4 for level, width in sorted(in_channels.items()) if level >= levels[0]}
        if len(widths) < 2:
            raise OpenwaterError("AFPN and LMFN fuse levels, so model.levels needs one below the coarsest.")
        self.channels = dict.fromkeys(levels, family.channels(256))
        self.class_width = in_channels[levels[0]]

        self.entries = nn.ModuleDict(
            {
                str(level): nn.Sequential(ConvNorm(in_channels[level], width), ConvNorm(width, width))
                for level, width in widths.items()
            }
        )
        self.rounds = nn.ModuleList()
        for count in range(2, len(widths) + 1):
            members = dict(list(widths.items())[:count])
            renewed = levels if count == len(widths) else list(members)
            self.rounds.append(
                nn.ModuleDict(
                    {str(j): nn.Sequential(AdaptiveFusion(members, j), block(widths[j])) for j in renewed}
                )
            )
        self.exits = nn.ModuleDict({str(j): ConvNorm(widths[j], self.channels[j]) for j in levels})

    def forward(self, features: Pyramid) -> Pyramid:
        maps = {int(level): entry(features[int(level)]) for level, entry in self.entries.items()}
        for nodes in self.rounds:
            maps = maps | {int(level): node(maps) for level, node in nodes.named_children()}
        return {int(level): layer(maps[int(level)]) for level, layer in self.exits.items()}
