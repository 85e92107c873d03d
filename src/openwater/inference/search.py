"""Searching a batch of pictures: their views, the network, and the detections that pass the thresholds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from openwater.boxes import Detections, area
from openwater.data.classes import ClassMap
from openwater.data.images import Jpeg
from openwater.data.index import NO_CLASS
from openwater.data.views import View, batch_views
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import MIN_SCORE, detections_to_keep
from openwater.inference.batched import detect_views
from openwater.inference.candidates import download_candidates
from openwater.inference.class_mapping import pool_scores, relabel
from openwater.inference.merging import merge_views
from openwater.inference.prediction import Prediction
from openwater.inference.runtimes import Runtime
from openwater.inference.second_look import FAINTEST_CANDIDATE
from openwater.inference.sources import Picture

MOST_DETECTIONS = 100_000  # in one picture
FAINT = 0.1  # of its threshold: a score in one view that is too low to matter to the average over passes
SIGHTINGS = 4  # of an object in one pass, where tiles overlap by half both ways


class TooManyDetections(OpenwaterError):
    def __init__(self, picture: Picture) -> None:
        name = picture.source or "The picture"
        if picture.frame is not None:
            name = f"Frame {picture.frame} of {name}"
        super().__init__(
            f"{name} has over {MOST_DETECTIONS:,} detections, the limit. "
            "Raise threshold=, or cut the picture into parts."
        )


class Fitted(NamedTuple):
    picture: Picture
    views: Iterable[View]


def fit_picture(runtime: Runtime, picture: Picture) -> Fitted:
    framing, pixels = runtime.framing, picture.pixels
    if isinstance(pixels, Jpeg):
        return Fitted(picture, framing.views_of(pixels.decode(halved=True), pixels.size))
    return Fitted(picture, framing.views_of(picture.image))


@torch.inference_mode()
def search(
    runtime: Runtime,
    mapped: ClassMap,
    thresholds: Mapping[str, float],
    batch_size: int,
    batch: Sequence[Fitted],
) -> list[Prediction]:
    """`thresholds` go by the names in `mapped`. Until the end, labels are the model's own."""
    card = runtime.card
    least = torch.tensor([1.0 if to == NO_CLASS else thresholds[mapped.names[to]] for to in mapped.targets])
    # Merging changes scores, so with several views the thresholds come after it, as in validation.
    floor, needed = least, least
    if card.views.are_merged:
        floor = least.clamp(max=MIN_SCORE)
        needed = floor.maximum(FAINT * least)
    if card.views.second_look:
        needed = needed.clamp(max=FAINTEST_CANDIDATE)

    inputs = batch_views(dict(enumerate(fitted.views for fitted in batch)), batch_size)
    seen, passing = defaultdict(list), Counter[int]()
    detect = partial(_detect, runtime, mapped, floor=floor, needed=needed)
    for number, view in detect_views(detect, inputs, card.views, runtime.input_size):
        seen[number].append(view)
        passing[number] += int((view.found.scores >= least[view.found.labels]).sum())
        is_hopeless = passing[number] > MOST_DETECTIONS * SIGHTINGS * len(card.views.passes())
        if is_hopeless or len(view.found.scores) > MOST_DETECTIONS:
            raise TooManyDetections(batch[number].picture)
    return [
        _reported(merge_views(seen[number]), least, mapped, fitted.picture)
        for number, fitted in enumerate(batch)
    ]


def _detect(
    runtime: Runtime, mapped: ClassMap, images: Tensor, floor: Tensor, needed: Tensor
) -> list[Detections]:
    """Each input's best detections above `floor`, as many as validation takes, and all above `needed`."""
    boxes, scores = runtime(images)
    boxes, scores = download_candidates(runtime.head, boxes, pool_scores(scores, mapped), float(floor.min()))
    scores = scores * (scores >= floor.to(scores.device))
    usual = detections_to_keep(runtime.card.detection_cap)
    selected = runtime.head.select(boxes, scores, 0, usual)
    for row, found in enumerate(selected):
        if len(found.scores) == usual and (weakest := float(found.scores.min())) >= needed.min():
            own = scores[row] * (scores[row] >= needed.clamp(max=weakest).to(scores.device))
            limit = min(MOST_DETECTIONS + 1, own.numel())
            (selected[row],) = runtime.head.select(boxes[row][None], own[None], 0, limit)
    return selected


def _reported(found: Detections, least: Tensor, mapped: ClassMap, picture: Picture) -> Prediction:
    is_visible = area(found.boxes) > 0  # not wholly in the padding
    is_reported = is_visible & (found.scores >= least[found.labels])
    boxes, scores, labels = relabel(Detections(*(values[is_reported] for values in found)), mapped)
    if len(scores) > MOST_DETECTIONS:
        raise TooManyDetections(picture)
    return Prediction(boxes.numpy(), scores.numpy(), labels.numpy(), mapped.names, picture)
