"""Attention that keeps a map's shape: gates that rescale it, and blocks through which each place sees it all.

The channel gate is YOLO-Remote's, and multi-scale attention (EMA) Subtle-YOLOv8's.
Non-local block: Wang et al., 2018 (arXiv 1711.07971). Global context: Cao et al., 2019 (arXiv 1904.11492).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ChannelGate(nn.Module):
    """Squeeze and excitation (Hu et al., 2018), without biases."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.gate = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False), nn.ReLU(), nn.Conv2d(hidden, channels, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()


class MultiScaleAttention(nn.Module):
    """Efficient multi-scale attention (Ouyang et al., 2023). All groups of channels share its weights."""

    def __init__(self, channels: int, groups: int = 32) -> None:
        super().__init__()
        self.width = width = channels // math.gcd(channels, groups)
        self.strips = nn.Conv2d(width, width, 1)
        self.norm = nn.GroupNorm(width, width)
        self.local = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        g = x.unflatten(1, (-1, self.width)).flatten(0, 1)  # (B · groups, width, H, W)
        rows, columns = (self.strips(g.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        u, v = self.norm(g * rows * columns).flatten(2), self.local(g).flatten(2)
        weights = u.mean(2).softmax(1)[:, None] @ v + v.mean(2).softmax(1)[:, None] @ u  # (…, 1, HW)
        gated = (g * weights.unflatten(2, x.shape[2:]).sigmoid()).reshape(x.shape)
        return gated.contiguous(memory_format=torch.channels_last)


class NonLocal(nn.Module):
    """The embedded Gaussian form at full width: x + W·softmax(θᵀφ)·g. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(channels, 3 * channels, 1)
        self.out = nn.Conv2d(channels, channels, 1)
        for parameter in (*self.embed.parameters(), *self.out.parameters()):
            nn.init.zeros_(parameter)
        nn.init.normal_(self.embed.weight, std=0.01)

    def forward(self, x: Tensor) -> Tensor:
        theta, phi, g = self.embed(x).flatten(2).mT.contiguous()[:, None].chunk(3, -1)  # (B, 1, H·W, C) each
        attended = F.scaled_dot_product_attention(theta, phi, g, scale=1.0)
        return x + self.out(attended[:, 0].mT.unflatten(2, x.shape[2:]))


class GlobalContext(nn.Sequential):
    """x + W₂·ReLU(LN(W₁·Σⱼ softmax(Wₖx)ⱼ·xⱼ)). It starts as the identity, which spares pretrained weights."""

    def __init__(self, channels: int, ratio: int = 16) -> None:
        from timm import layers  # slow to import

        block = layers.GlobalContext(
            channels, fuse_add=True, fuse_scale=False, rd_channels=max(channels // ratio, 1)
        )
        assert block.mlp_add is not None
        for parameter in block.mlp_add.fc2.parameters():
            nn.init.zeros_(parameter)
        super().__init__(block)
