"""A run's metrics on other samples of the scored clips, drawn with replacement.

A resample changes no match. It only counts each clip's hits, false alarms and objects some number of times,
so detections are matched and sorted once, and the rest is weighted sums.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from openwater.data.index import Split
from openwater.evaluation.coco_matching import AT_50, AT_75, SIZES, CocoMatches
from openwater.evaluation.curves import FALSE_ALARM, HIT, RECALLS
from openwater.evaluation.false_alarms import BUDGETS
from openwater.evaluation.matches import Matches, list_objects

RESAMPLES = 400  # only their standard deviation is used, which is then good to 4%
FEWEST_CLIPS = 5  # effective ones
BLOCK_CELLS = 250_000  # hits × resamples that are worked on at once, so that they stay in the CPU's cache


@dataclass(frozen=True, eq=False)
class Resampling:
    """It follows from the labels alone, so all runs on one split get the same draws and are paired."""

    unit: str  # "clips" or "images"
    of_frame: np.ndarray  # the number of each frame's unit
    split: Split

    @classmethod
    def of(cls, split: Split) -> "Resampling":
        """By clips, or by images if a few clips hold nearly everything. A frame of no clip is one itself."""
        numbers: dict[str | int, int] = {}
        keys = (index if frame.clip is None else frame.clip for index, frame in enumerate(split.frames))
        clips = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        by_clips = cls("clips", clips, split)
        if len(numbers) < len(clips) and by_clips.effective_units("AP") >= FEWEST_CLIPS:
            return by_clips
        return cls("images", np.arange(len(clips)), split)

    @property
    def units(self) -> int:
        return int(self.of_frame.max()) + 1

    @cached_property
    def weights(self) -> np.ndarray:
        """(resamples, units): how often each unit is drawn."""
        chances = np.full(self.units, 1 / self.units)
        return np.random.default_rng(0).multinomial(self.units, chances, RESAMPLES).astype(float)

    def count(self, frames: np.ndarray) -> np.ndarray:
        """How many there are in each resample, of the things that lie in these frames."""
        return self.weights @ np.bincount(self.of_frame[frames], minlength=self.units)

    def effective_units(self, metric: str) -> float:
        """So many equal units would make the metric as sure. It rests on fewer if its objects lie in few.

        This is Kish's number. A unit's weight is its share of each class's objects, summed over classes.
        """
        frames, labels, areas = self._objects
        is_counted = areas <= SIZES["s" if metric == "APs" else ""][1]
        frames, labels = frames[is_counted], labels[is_counted]
        shares = np.bincount(self.of_frame[frames], 1 / np.bincount(labels)[labels])
        return round(float(shares.sum() ** 2 / (shares**2).sum()), 6) if shares.any() else 0.0

    @cached_property
    def _objects(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        objects = list_objects(self.split)
        areas = np.concatenate([frame.areas[~frame.ignored] for frame in self.split.frames])
        return objects.frames, objects.labels, areas


def resample_metrics(
    split: Split, resampling: Resampling, coco: CocoMatches, matches: Matches, confidence: float
) -> dict[str, np.ndarray]:
    """Each metric in each resample, or NaN where that has no object. P and R stay at `confidence`."""
    ranked = matches.where(np.argsort(-matches.scores, kind="stable"))
    with np.errstate(invalid="ignore", divide="ignore"):
        whole, small = (_coco_precision(resampling, coco, size) for size in ("", "s"))
        figures = {"AP": whole.mean(0), "AP50": whole[AT_50], "AP75": whole[AT_75], "APs": small.mean(0)}
        figures |= _paper_figures(split, resampling, ranked, confidence)
        return figures | _budget_recalls(split, resampling, ranked)


def _coco_precision(resampling: Resampling, coco: CocoMatches, size: str) -> np.ndarray:
    """(thresholds, resamples)"""
    objects = [resampling.count(coco.object_frames(label, size)) for label in range(len(coco.classes))]
    by_class = []
    for label, own in enumerate(objects):
        frames, outcomes = coco.outcomes(label, size)
        by_class.append([_average_precision(resampling, frames, column, own) for column in outcomes.T])
    return _mean_of_classes(np.array(by_class), np.array(objects)[:, None])


def _paper_figures(
    split: Split, resampling: Resampling, ranked: Matches, confidence: float
) -> dict[str, np.ndarray]:
    labelled = list_objects(split)
    objects = [resampling.count(labelled.frames[labelled.labels == n]) for n in range(len(split.classes))]
    by_class = []
    for label, count in enumerate(objects):
        own = ranked.where(ranked.labels == label)
        ap = [_average_precision(resampling, own.frames, column, count, True) for column in own.by_iou.T]
        hits, alarms = (
            resampling.count(own.frames[(own.scores >= confidence) & (own.outcomes == outcome)])
            for outcome in (HIT, FALSE_ALARM)
        )
        precision = np.where(hits + alarms, hits / (hits + alarms), float(len(own.scores) > 0))
        by_class.append([precision, hits / count, ap[0], np.mean(ap, 0)])
    means = _mean_of_classes(np.array(by_class), np.array(objects)[:, None])
    return dict(zip(("P", "R", "mAP50", "mAP50_95"), means, strict=True))


def _budget_recalls(split: Split, resampling: Resampling, ranked: Matches) -> dict[str, np.ndarray]:
    frames = resampling.count(np.arange(len(split.frames)))
    # No threshold parts equal scores, so their false alarms come before their hits.
    order = np.lexsort((ranked.outcomes == HIT, -ranked.scores))
    found = {name: np.zeros(len(frames)) for name in BUDGETS}
    for block, hits, alarms in _running_counts(resampling, ranked.frames[order], ranked.outcomes[order]):
        for name, rate in BUDGETS.items():
            found[name][block] = (hits * (alarms / frames[block, None] <= rate)).max(1)
    return {name: own / resampling.count(list_objects(split).frames) for name, own in found.items()}


def _mean_of_classes(figures: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Over the first axis. As in the metrics themselves, a class without objects is left out."""
    return np.where(objects > 0, figures, 0).sum(0) / (objects > 0).sum(0)


def _running_counts(
    resampling: Resampling, frames: np.ndarray, outcomes: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For detections by falling score: the hits and the false alarms down to each hit, and then in all.

    Both are (resamples, hits + 1), for one block of the resamples after another.
    """
    units, is_hit, is_alarm = resampling.of_frame[frames], outcomes == HIT, outcomes == FALSE_ALARM
    hit_units = units[is_hit]
    places = is_hit.cumsum()[is_alarm], units[is_alarm]
    alarms_before_hit = sparse.csr_array(
        (np.ones(len(places[0])), places), shape=(len(hit_units) + 1, resampling.units)
    )
    step = max(BLOCK_CELLS // (len(hit_units) + 1), 8)
    for start in range(0, len(resampling.weights), step):
        weights = resampling.weights[block := slice(start, start + step)]
        hits = np.zeros((len(weights), len(hit_units) + 1))
        hits[:, :-1] = weights.take(hit_units, 1)
        yield block, hits.cumsum(1), np.ascontiguousarray((alarms_before_hit @ weights.T).T).cumsum(1)


def _average_precision(
    resampling: Resampling, frames: np.ndarray, outcomes: np.ndarray, objects: np.ndarray, ramp: bool = False
) -> np.ndarray:
    """Of one class at one IoU threshold: COCO's or, with the `ramp` down to (1, 0), the papers'."""
    averages = np.zeros(len(objects))
    if HIT not in outcomes:
        return averages
    for block, hits, alarms in _running_counts(resampling, frames, outcomes):
        precision, recall = hits / np.maximum(hits + alarms, 1), hits / np.maximum(objects[block, None], 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        wanted = torch.from_numpy(np.tile(RECALLS, (len(hits), 1)))
        places = torch.searchsorted(torch.from_numpy(recall), wanted, right=ramp).numpy()
        is_reached = places < hits.shape[1]
        at_recalls = np.take_along_axis(envelope, places * is_reached, 1) * is_reached
        if ramp:
            falling = precision[:, -1:] * (1 - RECALLS) / np.maximum(1 - recall[:, -1:], 1e-12)
            averages[block] = np.trapezoid(np.where(is_reached, at_recalls, falling), RECALLS)
        else:
            averages[block] = at_recalls.mean(1)
    return averages
