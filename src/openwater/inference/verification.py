"""Comparing an exported model with its original, anchor by anchor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from openwater.data.letterbox import letterbox
from openwater.data.views import Views
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import MIN_SCORE
from openwater.inference.runtimes import Runtime
from openwater.inference.search import views_for


class Differences(NamedTuple):
    box_pixels: float
    score_ratio: float  # a difference over the score, so that a model that sees nothing is checked too


# A wrong operator misses these by far, and rounding stays well within them.
TOLERANCES = {"fp32": Differences(0.1, 0.01), "fp16": Differences(4.0, 0.25)}


def verify(
    original: Runtime, exported: Runtime, frames: Sequence[np.ndarray], precision: str
) -> dict[str, Any]:
    """The largest differences on `frames`, which are of one size. Stops if they are more than rounding."""
    batches = _probes(exported, frames)
    differences = torch.stack([_differences(original, exported, batch) for batch in batches])
    worst, allowed = Differences(*differences.amax(0).tolist()), TOLERANCES[precision]
    if not all(found <= most for found, most in zip(worst, allowed, strict=True)):  # NaN fails too
        raise OpenwaterError(
            f"The export differs from the original by up to {worst.box_pixels:.3g} px in a box and "
            f"{worst.score_ratio:.1%} in a score, where {precision} allows {allowed.box_pixels} px and "
            f"{allowed.score_ratio:.0%}. It was not written."
        )
    return worst._asdict() | {"inputs": [list(batch.shape) for batch in batches]}


def _probes(exported: Runtime, frames: Sequence[np.ndarray]) -> list[Tensor]:
    """An export of free shape gets two batch sizes and two shapes, since tracing may have frozen either."""
    groups = [[frame] for frame in frames] if exported.input_size else [frames, [np.rot90(frames[0]).copy()]]
    card, fixed = exported.card, exported.input_size
    card = card if fixed else replace(card, views=Views())  # tiles would give it only one shape
    first_views = ([views_for(card, fixed, frame)[0] for frame in group] for group in groups)
    return [letterbox([view.pixels for view in views], views[0].input_size) for views in first_views]


def _differences(original: Runtime, exported: Runtime, batch: Tensor) -> Tensor:
    boxes, scores = original(batch)
    try:
        new_boxes, new_scores = exported(batch)
        box_error, score_error = (new_boxes - boxes).abs(), (new_scores - scores).abs()
    except Exception as error:  # each runtime has its own kinds
        raise OpenwaterError(
            f"The export fails on an input of {tuple(batch.shape)}, so it was not written: {error}"
        ) from error
    return torch.stack([box_error.max(), (score_error / (scores + MIN_SCORE)).max()])
