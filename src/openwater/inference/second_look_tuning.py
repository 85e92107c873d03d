"""Choosing a second look's first pass by what it finds, since whatever that pass cannot see is lost."""

import logging
import math
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from openwater.data.classes import ClassMap, match_classes
from openwater.data.index import Split
from openwater.data.views import Views
from openwater.evaluation.metrics import score
from openwater.evaluation.thresholds import FEWEST_OBJECTS, recall_curves
from openwater.inference.calibration import with_thresholds
from openwater.inference.class_mapping import mapped_card
from openwater.inference.runtimes import Runtime
from openwater.inference.scoring import detect
from openwater.inference.weights import ModelCard, TunedSecondLook
from openwater.models.deployed import Outputs

log = logging.getLogger(__name__)

FIRST_PASSES = (0.33, 0.4, 0.5, 0.6, 0.7)  # shares of the working size. A larger one would save little
MOST_AP50_LOST, MOST_RECALL_LOST = 0.01, 0.02


class Tuning(NamedTuple):
    tuned: TunedSecondLook | None  # None if no first pass qualifies
    card: ModelCard  # that looks twice with it, or else makes one full pass; with thresholds to match
    figures: dict[str, Any]  # for result.json


class _Measured(NamedTuple):
    card: ModelCard  # with thresholds for its views
    ap50: dict[str, float]  # of the classes that the split says enough about
    recall: dict[str, float]  # at those thresholds
    megapixels: float  # that the network saw of a frame


class _CountingPixels(Runtime):
    def __init__(self, runtime: Runtime, card: ModelCard) -> None:
        vars(self).update(vars(runtime))
        self.inner, self.card, self.pixels = runtime, card, 0

    def __call__(self, images: Tensor) -> Outputs:
        self.pixels += math.prod(images.shape[:3])
        return self.inner(images)


def tune_second_look(
    runtime: Runtime, split: Split, cap: int, recall: float | None = None, matched: ClassMap | None = None
) -> Tuning:
    """The smallest first pass that finds what one full pass does."""
    matched = matched or match_classes(runtime.card.classes, split)
    one_pass = replace(runtime.card.views, second_look=False, flip=False, scales=(1,))
    full = _measure(runtime, one_pass, split, cap, recall, matched)
    figures: dict[str, Any] = {"first_pass": None, "full_pass": _figures(full)}
    if not full.ap50:
        log.info(
            f"No second look is stored: it cannot be checked, since no class of the {split.name} split has "
            f"{FEWEST_OBJECTS} objects and a hit."
        )
        return Tuning(None, full.card, figures)
    for share in FIRST_PASSES:
        views = replace(runtime.card.views, second_look=True, first_pass=share)
        twice = _measure(runtime, views, split, cap, recall, matched)
        lost_ap50 = {name: own - twice.ap50.get(name, 0) for name, own in full.ap50.items()}
        lost_recall = {name: own - twice.recall.get(name, 0) for name, own in full.recall.items()}
        changes = "; ".join(
            f"{name} {-100 * lost_ap50[name]:+z.1f} AP50 and {-100 * lost_recall[name]:+z.1f} recall"
            for name in full.ap50
        )
        if max(lost_ap50.values()) <= MOST_AP50_LOST and max(lost_recall.values()) <= MOST_RECALL_LOST:
            log.info(
                f"Second look: a first pass at {round(share * runtime.card.image_size)} px needs "
                f"{twice.megapixels / full.megapixels:.0%} of a full pass's pixels. In points: {changes}."
            )
            tuned = TunedSecondLook(share, twice.card.thresholds, twice.card.recall_thresholds)
            return Tuning(tuned, twice.card, figures | {"first_pass": share, "second_look": _figures(twice)})
    log.info(f"The full pass is kept: even a first pass at {share:.0%} of its size gives {changes}.")
    return Tuning(None, full.card, figures)


def _measure(
    runtime: Runtime, views: Views, split: Split, cap: int, recall: float | None, matched: ClassMap
) -> _Measured:
    counting = _CountingPixels(
        runtime, replace(runtime.card, views=views, second_look=None, recall_thresholds=None)
    )
    detections = detect(counting, split, cap, matched)
    card = with_thresholds(counting.card, split, detections, recall, matched)
    per_class, thresholds = (
        score(split, detections, cap)["per_class"],
        mapped_card(card, matched).thresholds or {},
    )
    curves = {name: curve for name, curve in recall_curves(split, detections).items() if curve.is_informative}
    return _Measured(
        card,
        {name: per_class[name]["AP50"] for name in curves},
        {name: curve.at(thresholds[name])["recall"] or 0 for name, curve in curves.items()},
        counting.pixels / len(split.frames) / 1e6,
    )


def _figures(measured: _Measured) -> dict[str, Any]:
    return {"AP50": measured.ap50, "recall": measured.recall, "megapixels": measured.megapixels}
