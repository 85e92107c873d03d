"""One batch: forward, loss and backward, with gradients added to those already there."""

from contextlib import nullcontext
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from openwater.boxes import Targets
from openwater.data.batches import Batch
from openwater.data.samples import IGNORE
from openwater.models.contract import as_input
from openwater.models.detector import Detector
from openwater.training.cpu_bf16 import faulty_kernels_in_fp32

Losses = dict[str, Tensor]
DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class AnyStep(Protocol):
    """The plain step, or a faster one made from it."""

    detector: Detector

    def __call__(self, batch: Batch) -> Losses: ...


class Step:
    """The plain step. It reads nothing back from the device, and its shapes follow only the batch's."""

    def __init__(self, detector: Detector, precision: str, loss_scale: Tensor | None = None) -> None:
        self.detector, self.dtype, self.loss_scale = detector, DTYPES[precision], loss_scale
        self.is_mixed = precision != "fp32"

    def __call__(self, batch: Batch) -> Losses:
        losses = self.losses(batch)
        total = torch.stack(list(losses.values())).sum() * batch.images.shape[-4]
        with faulty_kernels_in_fp32() if self.is_mixed and total.is_cpu else nullcontext():
            (total if self.loss_scale is None else total * self.loss_scale).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def losses(self, batch: Batch) -> Losses:
        return self.detector.head.loss(self.outputs(batch.images), batch.targets)

    def outputs(self, images: Tensor) -> Any:
        # Only the network is autocast: geometry and losses stay in fp32. Cached casts break a capture.
        with torch.autocast(images.device.type, self.dtype, self.is_mixed, cache_enabled=False):
            return self.detector(as_input(images))


def pad_targets(targets: Targets, slots: int, footprint: int) -> Targets:
    """The same labels in a larger static shape."""
    extra = slots - targets.labels.shape[-1]
    return Targets(
        F.pad(targets.boxes, (0, 0, 0, extra)), F.pad(targets.labels, (0, extra), value=IGNORE), footprint
    )
