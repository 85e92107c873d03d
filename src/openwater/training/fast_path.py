"""Choosing how an accumulation window is stepped through. No choice changes its gradients."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch.distributed as dist

from openwater.data.batches import Batch
from openwater.models.detector import Detector
from openwater.training.avx2 import PlanarGradientStep, planar_gradients_repay
from openwater.training.capture import CapturedStep, Recorder
from openwater.training.compilation import CompiledStep, repays
from openwater.training.stacking import stacked, unstacked
from openwater.training.stacking_check import checked_stacked_step
from openwater.training.step import AnyStep, Losses, Step

log = logging.getLogger(__name__)

WindowStep = Callable[[Sequence[Batch]], list[Losses]]  # the losses of each batch


@dataclass(frozen=True)
class StepOptions:
    precision: str = "fp32"
    cuda_graph: bool = False
    compile: bool | Literal["auto"] = False
    batches_at_once: int = 1
    batches_per_update: int | None = None
    images_left: int = 0

    @classmethod
    def of(cls, settings: dict[str, Any], images_left: int) -> "StepOptions":
        images_per_update = settings["recipe"].get("images_per_update")
        return cls(
            settings["trainer"]["precision"],
            settings["cuda_graph"],
            settings["compile"],
            settings["batches_at_once"],
            max(round(images_per_update / settings["batch_size"]), 1) if images_per_update else None,
            images_left,
        )


def window_step(detector: Detector, options: StepOptions) -> WindowStep:
    """Only full stacks are run at once: every other size would need its own tuning, compiling and graph."""
    device, ranks = next(detector.parameters()).device, dist.get_world_size() if dist.is_initialized() else 1
    count = options.batches_at_once
    if options.batches_per_update and count > (most := max(options.batches_per_update // ranks, 1)):
        log.info(f"batches_at_once is lowered to {most}, which is all that a device has of an update.")
        count = most

    stacking = checked_stacked_step(detector, options.precision, count) if count > 1 else None
    step: AnyStep = stacking or Step(detector, options.precision)
    if repays(device, options.images_left // ranks) if options.compile == "auto" else options.compile:
        step = CompiledStep(step, dimensions=5 if stacking else 4)
    elif planar_gradients_repay(device, options.precision):
        step = PlanarGradientStep(step)
    if options.cuda_graph:
        step = CapturedStep(step, Recorder())

    def step_through(batches: Sequence[Batch]) -> list[Losses]:
        losses: list[Losses] = []
        for start in range(0, len(batches), count):
            group = batches[start : start + count]
            is_full = [batch.images.shape for batch in group] == [group[0].images.shape] * count
            losses += unstacked(step(stacked(group))) if stacking and is_full else map(step, group)
        return losses

    return step_through
