"""Storing with a model what validation says about its scores."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from openwater.boxes import Detections
from openwater.data.classes import ClassMap, match_classes
from openwater.data.framing import Framing
from openwater.data.index import NO_CLASS, Split
from openwater.data.views import Size
from openwater.evaluation.thresholds import (
    DEFAULT_THRESHOLD,
    FEWEST_OBJECTS,
    recall_curves,
    recall_table,
    thresholds_of,
)
from openwater.inference.weights import ModelCard

log = logging.getLogger(__name__)


def with_thresholds(
    card: ModelCard,
    split: Split,
    detections: Sequence[Detections],
    recall: float | None = None,
    matched: ClassMap | None = None,
) -> ModelCard:
    """With default thresholds, and the table that lets `recall=` pick others without the data.

    A class of which the split says too little keeps what the card has for it. Each takes the thresholds of
    the split's class that it was `matched` to.
    """
    targets = (matched or match_classes(card.classes, split)).targets
    by_label = list(recall_curves(split, detections).values())
    curves = {name: by_label[to] for name, to in zip(card.classes, targets, strict=True) if to != NO_CLASS}
    unknown = [name for name in card.classes if name not in curves or not curves[name].is_informative]
    thresholds, table = card.thresholds or {}, card.recall_thresholds or {}
    kept = {
        name: thresholds[name]
        for name in unknown
        if thresholds.get(name, DEFAULT_THRESHOLD) != DEFAULT_THRESHOLD
    }
    if kept:
        log.info(
            f"The stored threshold stays for {', '.join(kept)}: the {split.name} split has no hit, or fewer "
            f"than {FEWEST_OBJECTS} objects."
        )
    chosen = thresholds_of({name: own for name, own in curves.items() if name not in kept}, recall) | kept
    return replace(
        card,
        thresholds={name: chosen.get(name, DEFAULT_THRESHOLD) for name in card.classes},
        recall_thresholds=recall_table(curves) | {name: table[name] for name in unknown if table.get(name)},
    )


def taking_whole(card: ModelCard, frames: Iterable[Size]) -> ModelCard:
    """For an `image_size` that was chosen for these frames: the stored model does not cut them either."""
    framing = Framing(card.image_size, card.views, card.frame_side)
    very_large = [max(frame) for frame in frames if framing.needs_pieces(frame)]
    return replace(card, frame_side=max(very_large, default=card.frame_side))
