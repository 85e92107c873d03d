"""One batch: forward, loss and backward, with gradients added to those already there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from openwater.data.batches import Batch
from openwater.data.letterbox import as_input
from openwater.models.detector import Detector

Losses = dict[str, Tensor]


class Step:
    """The plain step. It reads nothing back from the device, and its shapes follow only the batch's."""

    def __init__(self, detector: Detector, precision: str, compile_network: bool = False) -> None:
        self.detector = detector
        self.use_bf16 = precision == "bf16"
        self.network: Callable[[Tensor], Any] = detector
        if compile_network:
            # Random numbers as the plain network draws them, so that drop-path drops the same images.
            self.network = torch.compile(detector, dynamic=False, options={"fallback_random": True})
        self.compiled_size: int | None = None

    def __call__(self, batch: Batch) -> Losses:
        images = as_input(batch.images)
        # An epoch's short last batch is too rare to repay a compilation of its own.
        self.compiled_size = self.compiled_size or len(images)
        network = self.network if len(images) == self.compiled_size else self.detector
        # Only the network is autocast: geometry and losses stay in fp32. Cached casts break a capture.
        with torch.autocast(images.device.type, torch.bfloat16, self.use_bf16, cache_enabled=False):
            outputs = network(images)
        losses = self.detector.head.loss(outputs, batch.targets)
        (torch.stack(list(losses.values())).sum() * len(images)).backward()
        return {name: loss.detach() for name, loss in losses.items()}
