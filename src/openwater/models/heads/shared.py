"""What heads have in common that run one set of weights over every level."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.nms import SuppressingHead
from openwater.models.losses.anchors import Grid

RARE = -math.log(99)  # the logit of 1%, where class scores start so that the background does not swamp them
MAX_EXPONENT = 10.0  # keeps distances, and areas made of them, finite


class SharedHead(SuppressingHead):
    """Works at the finest level's width. A level of another width gets a 1×1 convolution first."""

    def __init__(self, in_channels: Channels, nms_iou: float) -> None:
        super().__init__()
        self.levels, self.nms_iou = sorted(in_channels), nms_iou
        self.width = width = in_channels[self.levels[0]]
        self.adapters = nn.ModuleList(
            nn.Identity() if in_channels[level] == width else nn.Conv2d(in_channels[level], width, 1)
            for level in self.levels
        )

    def adapt(self, features: Pyramid) -> tuple[list[Tensor], list[Grid]]:
        maps = [adapter(features[level]) for level, adapter in zip(self.levels, self.adapters, strict=True)]
        return maps, [Grid(2**level, *features[level].shape[2:]) for level in self.levels]


def head_conv(
    in_channels: int, out_channels: int, kernel: int = 3, *, bias: float | None = 0.0, std: float = 0.01
) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2, bias=bias is not None)
    nn.init.normal_(conv.weight, std=std)
    if conv.bias is not None:
        nn.init.constant_(conv.bias, bias or 0.0)
    return conv


def group_norm_layer(in_channels: int, width: int, kernel: int = 3) -> nn.Sequential:
    """Groups have eight channels, which makes the authors' 32 groups at their width."""
    norm = nn.GroupNorm(math.gcd(width, max(width // 8, 1)), width)
    return nn.Sequential(head_conv(in_channels, width, kernel, bias=None), norm, nn.ReLU())


def per_anchor(maps: Sequence[Tensor], values: int) -> Tensor:
    """Maps (B, shapes · values, H, W) → (B, A, values)."""
    return torch.cat([x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, values) for x in maps], 1)


def cell_centres(grid: Grid, device: torch.device) -> Tensor:
    """(2, H, W): the x and y of every cell, in pixels."""
    return torch.stack(torch.meshgrid(*grid.centres(device), indexing="xy"))


def box_map(distances: Tensor, grid: Grid) -> Tensor:
    """From (B, 4, H, W) distances to the left, top, right and bottom, to the corners of boxes. In pixels."""
    points = cell_centres(grid, distances.device)
    return torch.cat([points - distances[:, :2], points + distances[:, 2:]], 1)


def sample_at(maps: Tensor, x: Tensor, y: Tensor, grid: Grid, padding: str = "zeros") -> Tensor:
    """Bilinear samples (B, C, h, w), in fp32, of `maps` at the pixel positions `x` and `y` (B, h, w)."""
    where = torch.stack([x / (grid.columns * grid.stride), y / (grid.rows * grid.stride)], -1)
    return F.grid_sample(maps.float(), 2 * where - 1, padding_mode=padding, align_corners=False)


def precision_of(output: Tensor) -> AbstractContextManager[object]:
    """Lets layers that run in `loss` or `decode` compute as the layer that gave `output` did."""
    if output.dtype == torch.float32:
        return nullcontext()
    return torch.autocast(output.device.type, output.dtype, cache_enabled=False)
