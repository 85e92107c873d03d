"""MFEF-YOLO's cross-scale multi-branch feature fusion module."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.blocks.conv import ConvNorm, SeparableConv, batch_norm


class CoordinateAttention(nn.Module):
    """Gates each row and each column (Hou et al., 2021)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(8, channels // 32)
        self.squeeze = nn.Sequential(nn.Conv2d(channels, hidden, 1), batch_norm(hidden), nn.Hardswish())
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        strips = torch.cat([x.mean(3), x.mean(2)], 2)[..., None]  # (B, C, H + W, 1)
        rows, columns = self.squeeze(strips).split(list(x.shape[2:]), 2)
        return x * self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid().mT


class CMFFM(nn.Module):
    """Fuses a map with its finer and coarser neighbours. One that is missing has 0 channels."""

    def __init__(self, finer_channels: int, channels: int, coarser_channels: int) -> None:
        super().__init__()
        self.gather = ConvNorm(finer_channels + channels + coarser_channels, channels)
        self.local = nn.Sequential(SeparableConv(channels, channels // 2), ConvNorm(channels // 2, channels))
        self.attention = CoordinateAttention(channels)
        self.merge = ConvNorm(3 * channels, channels)

    def forward(self, finer: Tensor | None, x: Tensor, coarser: Tensor | None) -> Tensor:
        aligned = [x]
        if finer is not None:
            aligned.insert(0, F.avg_pool2d(finer, 2) + F.max_pool2d(finer, 2))
        if coarser is not None:
            aligned.append(F.interpolate(coarser, scale_factor=2))
        r = self.gather(torch.cat(aligned, 1))
        return self.merge(torch.cat([r, self.local(r), self.attention(r)], 1))
