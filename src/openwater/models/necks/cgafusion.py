"""A PAN whose outputs join the backbone's through DEA-Net's content-guided attention (Chen et al., 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from openwater.errors import OpenwaterError
from openwater.models.contract import Channels, Pyramid
from openwater.models.family import Family
from openwater.models.necks.pan import PAN


class ContentGuidedFusion(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = channels // 8
        self.channel = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, padding_mode="reflect")
        self.pixel = nn.Conv2d(2 * channels, channels, 7, padding=3, padding_mode="reflect", groups=channels)
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if not torch.compiler.is_exporting() and min(a.shape[2:]) < 4:
            raise OpenwaterError(
                "CGAFusion pads by reflection, which needs a larger image_size: at least 128."
            )
        u = a + b
        summary = torch.cat([u.mean(1, keepdim=True), u.amax(1, keepdim=True)], 1)
        t = self.channel(u.mean((2, 3), keepdim=True)) + self.spatial(summary)
        interleaved = torch.stack([u, t], 2).flatten(1, 2)
        w = self.pixel(interleaved).sigmoid().sigmoid()  # twice, as in the authors' release
        return self.project(u + w * a + (1 - w) * b)


class CGAFusionNeck(nn.Module):
    def __init__(self, in_channels: Channels, levels: Sequence[int], family: Family) -> None:
        super().__init__()
        self.pan = PAN(in_channels, levels, family, out_channels=in_channels)
        self.channels = self.pan.channels
        self.fusions = nn.ModuleList(ContentGuidedFusion(width) for width in self.channels.values())

    def forward(self, features: Pyramid) -> Pyramid:
        outputs = self.pan(features)
        pairs = zip(outputs, self.fusions, strict=True)
        return {level: fusion(features[level], outputs[level]) for level, fusion in pairs}
