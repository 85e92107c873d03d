"""Units built on FasterNet's partial convolution (Chen et al., 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import StochasticDepth

from openwater.models.blocks.conv import ConvNorm


class PartialConv(nn.Module):
    """Convolves the first quarter of the channels and passes the others through."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.widths = [channels // 4, channels - channels // 4]
        self.conv = nn.Conv2d(channels // 4, channels // 4, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        convolved, kept = x.split(self.widths, 1)
        return torch.cat([self.conv(convolved), kept], 1)


class FasterBlock(nn.Module):
    """The unit of MFEF-YOLO's C3k2_Faster and of DFLM-YOLO's FB-C2f."""

    def __init__(self, channels: int, drop_path: float = 0.1) -> None:
        super().__init__()
        self.partial = PartialConv(channels)
        self.expand = ConvNorm(channels, 2 * channels)
        self.project = nn.Conv2d(2 * channels, channels, 1, bias=False)
        self.drop = StochasticDepth(drop_path, "row")

    def forward(self, x: Tensor) -> Tensor:
        return x + self.drop(self.project(self.expand(self.partial(x))))


class ConvGLU(nn.Module):
    """TransNeXt's convolutional gated linear unit (Shi, 2024)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = 2 * channels // 3
        self.split = nn.Conv2d(channels, 2 * hidden, 1)
        self.gate = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.project = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.split(x).chunk(2, 1)
        return self.project(F.gelu(self.gate(gate)) * value)


class FasterGLUBlock(nn.Module):
    """The unit of DFLM-YOLO's FC-C2f."""

    def __init__(self, channels: int, drop_path: float = 0.1) -> None:
        super().__init__()
        self.partial = PartialConv(channels)
        self.glu = ConvGLU(channels)
        self.drop = StochasticDepth(drop_path, "row")

    def forward(self, x: Tensor) -> Tensor:
        u = self.partial(x)
        return x + self.drop(u + self.glu(u))
