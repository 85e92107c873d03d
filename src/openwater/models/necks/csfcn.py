"""A PAN followed by the context and spatial feature calibration of CSFCN (Li et al., 2023)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.errors import OpenwaterError
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.resample import sample_groups
from openwater.models.contract import Channels, Pyramid
from openwater.models.family import Family
from openwater.models.necks.pan import PAN

TOKEN_ROWS = (6, 3, 2, 1)


def _zero_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
    nn.init.zeros_(conv.weight)
    return conv


def pool_to_rows(x: Tensor, rows: int) -> Tensor:
    """Averages over so many rows of cells that are as nearly square as the map allows."""
    height, width = x.shape[2:]
    return F.adaptive_avg_pool2d(x, (rows, max(round(rows * width / height), 1)))


def pool_as_product(x: Tensor, rows: int) -> Tensor:
    """The same for a map of any size, for which ONNX has no adaptive pooling."""
    height, width = x.shape[2:]
    down, up = ((2 * rows * width + height - bias) // (2 * height) for bias in (1, 0))
    columns = torch.sym_max(down + (up - down) * (down % 2), 1)  # `round` takes a half to the even side

    def averaging(cells: Any, length: int) -> Tensor:
        cell, pixel = torch.arange(cells, device=x.device)[:, None], torch.arange(length, device=x.device)
        overlaps = (((pixel + 1) * cells > cell * length) & (pixel * cells < (cell + 1) * length)).to(x.dtype)
        return overlaps / overlaps.sum(1, keepdim=True)

    return averaging(rows, height) @ x @ averaging(columns, width).mT


class ContextCalibration(nn.Module):
    """CFC: every pixel attends to a few pooled tokens. Halves the width."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        channels = in_channels // 2
        hidden = max(channels // 8, 1)
        self.reduce = ConvNorm(in_channels, channels, 3)
        self.query = nn.Conv2d(channels, channels // 2, 1)
        self.key = nn.Conv2d(channels, channels // 2, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gate = nn.Sequential(ConvNorm(channels, hidden), _zero_conv(hidden, channels), nn.Tanh())

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        height, width = x.shape[2:]
        pool = pool_as_product if torch.compiler.is_exporting() else pool_to_rows
        grids = [pool(x, rows) for rows in TOKEN_ROWS]
        tokens = torch.cat([grid.flatten(2) for grid in grids], 2)[..., None]  # (B, C, T, 1)
        weights = (self.query(x).flatten(2).mT @ self.key(tokens).flatten(2)).softmax(-1)  # (B, HW, T)
        z = (weights @ self.value(tokens).flatten(2).mT).mT.unflatten(2, (height, width))
        return x + z * (1 + self.gate(z))


class SpatialCalibration(nn.Module):
    """SFC: shifts a fine and a coarse map into line, each in two halves, and adds them through gates."""

    def __init__(self, channels: int, coarse_channels: int) -> None:
        super().__init__()
        self.fine = ConvNorm(channels, channels, 3)
        self.coarse = ConvNorm(coarse_channels, channels, 3)
        self.predict = nn.Sequential(ConvNorm(2 * channels, 2 * channels), _zero_conv(2 * channels, 10))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        a = self.fine(fine)
        b = F.interpolate(self.coarse(coarse), a.shape[2:], mode="bilinear", align_corners=True)
        a_shift, b_shift, b_gate, a_gate = self.predict(torch.cat([a, b], 1)).split([4, 4, 1, 1], 1)
        return _shifted(b, b_shift) * (1 + b_gate.tanh()) + _shifted(a, a_shift) * (1 + a_gate.tanh())


def _shifted(x: Tensor, shift: Tensor) -> Tensor:
    height, width = x.shape[2:]
    dx, dy = shift.float().unflatten(1, (2, 2)).unbind(2)  # (B, halves, H, W) each
    columns = _edge_to_edge(width, x.device) + dx / width
    rows = _edge_to_edge(height, x.device)[:, None] + dy / height
    return sample_groups(x, torch.stack([columns, rows], 2), padding_mode="zeros", align_corners=True)


def _edge_to_edge(count: int, device: torch.device) -> Tensor:
    if not torch.compiler.is_exporting():
        return torch.linspace(-1, 1, count, device=device)
    steps = torch.arange(count, device=device).float()  # an export would freeze linspace's count
    return 2 * steps / steps[-1:].clamp(min=1) - 1


class CSFCNNeck(nn.Module):
    def __init__(self, in_channels: Channels, levels: Sequence[int], family: Family) -> None:
        super().__init__()
        self.pan = PAN(in_channels, levels, family)
        widths = self.pan.channels
        self.finest, self.coarsest = min(widths), max(widths)
        if self.finest == self.coarsest:
            raise OpenwaterError("The CSFCN neck joins two levels, but model.levels has only one.")
        self.channels = widths | {self.coarsest: widths[self.coarsest] // 2}
        self.context = ContextCalibration(widths[self.coarsest])
        self.spatial = SpatialCalibration(widths[self.finest], self.channels[self.coarsest])

    def forward(self, features: Pyramid) -> Pyramid:
        outputs = self.pan(features)
        context = self.context(outputs[self.coarsest])
        return outputs | {self.finest: self.spatial(outputs[self.finest], context), self.coarsest: context}
