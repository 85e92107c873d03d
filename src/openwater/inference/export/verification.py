"""Comparing an exported model with its original, anchor by anchor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import sizes
from openwater.data.letterbox import letterbox
from openwater.data.views import LARGEST_INPUT, Views
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import MIN_SCORE
from openwater.inference.runtimes import Runtime
from openwater.inference.second_look import first_input


class Differences(NamedTuple):
    box_pixels: float
    box_ratio: float  # a side's shift over the box's width or height
    score_ratio: float  # a difference over the score, so that a model that sees nothing is checked too


# A wrong operator misses these by far, and rounding stays well within them.
TOLERANCES = {"fp32": Differences(0.1, math.inf, 0.01), "fp16": Differences(math.inf, 0.05, 0.25)}
SMALLEST_BOX = 4  # pixels. Anchors that see nothing may give boxes with no width at all


def verify(
    original: Runtime, exported: Runtime, frames: Sequence[np.ndarray], precision: str
) -> dict[str, Any]:
    """The largest differences on `frames`, which are of one size. Stops if they are more than rounding."""
    batches = _probes(exported, frames)
    differences = torch.stack([_differences(original, exported, batch) for batch in batches])
    worst, allowed = Differences(*differences.amax(0).tolist()), TOLERANCES[precision]
    if not all(found <= most for found, most in zip(worst, allowed, strict=True)):  # NaN fails too
        box_limit = (
            f"{allowed.box_ratio:.0%}" if math.isinf(allowed.box_pixels) else f"{allowed.box_pixels} px"
        )
        raise OpenwaterError(
            f"The export differs from the original by up to {worst.box_pixels:.3g} px and "
            f"{worst.box_ratio:.1%} in a box, and {worst.score_ratio:.1%} in a score. {precision} allows "
            f"{box_limit} in a box and {allowed.score_ratio:.0%} in a score. It was not written."
        )
    return worst._asdict() | {"inputs": [list(batch.shape) for batch in batches]}


def _probes(exported: Runtime, frames: Sequence[np.ndarray]) -> list[Tensor]:
    """An export of free shape gets two batch sizes and two shapes, since tracing may have frozen either."""
    groups = [[frame] for frame in frames] if exported.input_size else [frames, [np.rot90(frames[0]).copy()]]
    framing = replace(exported.framing, frame_side=None)
    if not framing.fixed:  # tiles would give it only one shape
        side = framing.views.tile if framing.image_size > LARGEST_INPUT else framing.image_size
        framing = replace(framing, image_size=side or framing.image_size, views=Views())
    first_views = ([next(iter(framing.views_of(frame))) for frame in group] for group in groups)
    batches = (letterbox([view.pixels for view in views], views[0].input_size) for views in first_views)
    return [first_input(batch, framing.views, exported.input_size) for batch in batches]


def _differences(original: Runtime, exported: Runtime, batch: Tensor) -> Tensor:
    with torch.backends.cudnn.flags(enabled=False):  # it computes fp32 convolutions with fewer bits
        boxes, scores = (values.cpu() for values in original(batch))
    try:
        new_boxes, new_scores = exported(batch)
        box_error, score_error = (new_boxes - boxes).abs(), (new_scores - scores).abs()
    except Exception as error:  # each runtime has its own kinds
        raise OpenwaterError(
            f"The export fails on an input of {tuple(batch.shape)}, so it was not written: {error}"
        ) from error
    box_ratio = box_error / sizes(boxes).clamp(min=SMALLEST_BOX).tile(2)
    return torch.stack([box_error.max(), box_ratio.max(), (score_error / (scores + MIN_SCORE)).max()])
