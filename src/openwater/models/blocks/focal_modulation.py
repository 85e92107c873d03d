"""Focal modulation (Yang et al., 2022), as a pooling block."""

from torch import Tensor, nn
from torch.nn import functional as F


class FocalModulation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.split = nn.Conv2d(channels, 2 * channels + 3, 1)
        self.near = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.far = nn.Conv2d(channels, channels, 5, padding=2, groups=channels, bias=False)
        self.modulator = nn.Conv2d(channels, channels, 1)
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, z0, g1, g2, g3 = self.split(x).split([self.channels, self.channels, 1, 1, 1], 1)
        z1 = F.gelu(self.near(z0))
        z2 = F.gelu(self.far(z1))
        z3 = F.gelu(z2.mean((2, 3), keepdim=True))
        return self.project(query * self.modulator(g1 * z1 + g2 * z2 + g3 * z3))
