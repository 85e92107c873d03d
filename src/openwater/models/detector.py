"""A detector is a backbone, a neck and a head."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from openwater.models.contract import Head


class Detector(nn.Module):
    """Takes (B, 3, H, W) RGB images in [0, 1], whose sides are multiples of 32."""

    def __init__(self, backbone: nn.Module, neck: nn.Module, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck
        self.head = head

    def forward(self, images: Tensor) -> Any:
        """The head's outputs, for its `loss` or its `decode`."""
        return self.head(self.neck(self.backbone(images)))


def begin_epoch(detector: Detector, epoch: int, epochs: int) -> None:
    """Tells each module that has `begin_epoch()`. It keeps what changes in a buffer, written in place."""
    for module in detector.modules():
        if callable(begin := getattr(module, "begin_epoch", None)):
            begin(epoch, epochs)


def channels_last(detector: Detector) -> Detector:
    """In place. `Module.to` would raise at a 5-D parameter, such as a stack of kernels in a user's part."""
    for tensor in (*detector.parameters(), *detector.buffers()):
        if tensor.ndim == 4:
            tensor.data = tensor.data.to(memory_format=torch.channels_last)
    return detector


def fuse(detector: Detector) -> Detector:
    """A copy for inference with the same output: each module that has `fused()` is replaced by it."""
    fused = copy.deepcopy(detector).eval()
    _fuse_children(fused)
    return fused


def _fuse_children(module: nn.Module) -> None:
    for name, child in module.named_children():
        if callable(fused := getattr(child, "fused", None)):
            child = fused().eval()
            setattr(module, name, child)
        _fuse_children(child)
