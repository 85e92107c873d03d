"""Searching a batch of pictures: their views, the network, and the detections that pass the thresholds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Detections, area
from openwater.data.images import fit
from openwater.data.views import View, gathered
from openwater.evaluation.metrics import MIN_SCORE
from openwater.inference.batched import detect_frames
from openwater.inference.prediction import Prediction
from openwater.inference.runtimes import Runtime
from openwater.inference.sources import Picture
from openwater.inference.weights import ModelCard


class Fitted(NamedTuple):
    picture: Picture
    views: list[View]


def views_for(card: ModelCard, fixed: tuple[int, int] | None, image: np.ndarray) -> list[View]:
    """`fixed` is the one input size that an export may have. A frame of another shape shrinks to fit it."""
    (height, width), long_side = image.shape[:2], card.image_size
    if fixed and not card.views.tile:
        longer = max(width, height)
        long_side = min(long_side, fixed[0] * longer // width, fixed[1] * longer // height)
    return card.views.of(fit(image, long_side), (width, height), fixed)


def fit_picture(runtime: Runtime, picture: Picture) -> Fitted:
    return Fitted(picture, views_for(runtime.card, runtime.input_size, picture.image))


def search(
    runtime: Runtime, thresholds: Mapping[str, float], batch_size: int, batch: Sequence[Fitted]
) -> list[Prediction]:
    classes = runtime.card.classes
    least = torch.tensor([thresholds[name] for name in classes])
    # Merging changes scores, so with several views the thresholds come after it, as in validation.
    floor = least.clamp(max=MIN_SCORE) if runtime.card.views.differences() else least

    def network(images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = runtime(images)
        # Before the limit, so that one class's rejects do not crowd out another's detections.
        return boxes, scores * (scores >= floor.to(scores.device))

    def reported(found: Detections, picture: Picture) -> Prediction:
        is_visible = area(found.boxes) > 0  # not wholly in the padding
        boxes, scores, labels = (
            values[is_visible & (found.scores >= least[found.labels])] for values in found
        )
        return Prediction(boxes.numpy(), scores.numpy(), labels.numpy(), classes, picture)

    inputs = gathered(dict(enumerate(fitted.views for fitted in batch)), batch_size)
    found = detect_frames(network, runtime.head, inputs, runtime.card.detection_cap, 0)
    return [reported(found[number], fitted.picture) for number, fitted in enumerate(batch)]
