"""C2PSA, the self-attention block that ends YOLO11's backbone."""

import torch
from torch import Tensor, nn

from openwater.models.blocks.conv import ConvNorm


class SelfAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = next(heads for heads in range(max(channels // 64, 1), 0, -1) if channels % heads == 0)
        self.value_width = channels // self.heads
        self.key_width = self.value_width // 2
        self.qkv = ConvNorm(channels, channels + 2 * self.heads * self.key_width, activation=nn.Identity)
        self.position = ConvNorm(channels, channels, 3, groups=channels, activation=nn.Identity)
        self.project = ConvNorm(channels, channels, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        per_head = self.qkv(x).flatten(2).unflatten(1, (self.heads, -1))  # (B, heads, q + k + v, HW)
        query, key, value = per_head.split([self.key_width, self.key_width, self.value_width], 2)
        weights = (query.mT @ key * self.key_width**-0.5).softmax(-1)  # (B, heads, HW, HW)
        attended = (value @ weights.mT).reshape(x.shape)
        return self.project(attended + self.position(value.reshape(x.shape)))


class AttentionUnit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = SelfAttention(channels)
        self.feed_forward = nn.Sequential(
            ConvNorm(channels, 2 * channels), ConvNorm(2 * channels, channels, activation=nn.Identity)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.feed_forward(x)


class C2PSA(nn.Module):
    def __init__(self, channels: int, repeats: int = 1) -> None:
        super().__init__()
        self.split = ConvNorm(channels, channels)
        self.units = nn.Sequential(*(AttentionUnit(channels // 2) for _ in range(repeats)))
        self.merge = ConvNorm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        kept, attended = self.split(x).chunk(2, 1)
        return self.merge(torch.cat([kept, self.units(attended)], 1))
