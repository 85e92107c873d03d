"""Each class's least score. A missed swimmer costs more than a false alarm, so recall weighs more."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from openwater.boxes import Detections
from openwater.data.index import Split
from openwater.errors import check_number
from openwater.evaluation.curves import curve, match

log = logging.getLogger(__name__)

DEFAULT_THRESHOLD = 0.25  # where validation has too little to go by
FEWEST_OBJECTS = 10
BETA = 2  # of the F-score: a miss costs as much as BETA² false alarms


@dataclass(frozen=True)
class RecallCurve:
    """What one class finds at IoU 0.5 as its threshold falls, with a point for each distinct score."""

    scores: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray
    objects: int
    frames: int

    @classmethod
    def of(cls, outcomes: np.ndarray, scores: np.ndarray, objects: int, frames: int) -> "RecallCurve":
        falling, _, hits = curve(outcomes, scores, objects=1)
        ends = np.flatnonzero(np.diff(falling, append=-np.inf))  # no threshold can part equal scores
        return cls(falling[ends], hits[ends], ends + 1 - hits[ends], objects, frames)

    @property
    def most_hits(self) -> int:
        return int(self.hits.max(initial=0))

    @property
    def is_informative(self) -> bool:
        return self.most_hits > 0 and self.objects >= FEWEST_OBJECTS

    def threshold(self, recall: float | None = None) -> float:
        """That of the best F-score or, given `recall`, the highest that comes as near to it as any."""
        if not self.most_hits or (recall is None and self.objects < FEWEST_OBJECTS):
            return DEFAULT_THRESHOLD
        if recall is None:
            point = np.argmax(self.hits / (BETA**2 * self.objects + self.hits + self.false_alarms))
        else:
            point = np.searchsorted(self.hits, min(_round_up(recall * self.objects), self.most_hits))
        # Halfway to the next score, so that an export's rounding does not lose the last hit.
        below = self.scores[point + 1] if point + 1 < len(self.scores) else 0.99 * self.scores[point]
        return float(self.scores[point] + below) / 2

    def at(self, threshold: float) -> dict[str, float | None]:
        passed = np.count_nonzero(self.scores >= threshold)
        hits, false_alarms = (int(np.r_[0, counts][passed]) for counts in (self.hits, self.false_alarms))
        return {
            "threshold": threshold,
            "recall": hits / self.objects if self.objects else None,
            "precision": hits / (hits + false_alarms) if passed else None,
            "false_alarms_per_frame": false_alarms / self.frames,
        }

    def recall_within(self, rates: np.ndarray) -> np.ndarray:
        """The best of any threshold with at most so many false alarms per frame. NaN without objects."""
        passed = np.searchsorted(self.false_alarms / self.frames, rates, "right")
        return np.r_[0, self.hits][passed] / (self.objects or np.nan)


def recall_curves(split: Split, detections: Sequence[Detections]) -> dict[str, RecallCurve]:
    pairs = zip(detections, split.frames, strict=True)
    outcomes = np.concatenate([match(found, frame)[0][:, 0] for found, frame in pairs])
    scores = np.concatenate([found.scores.double().numpy() for found in detections])
    labels = np.concatenate([found.labels.numpy() for found in detections])
    return {
        name: RecallCurve.of(outcomes[labels == label], scores[labels == label], objects, len(split.frames))
        for label, (name, objects) in enumerate(
            zip(split.classes, split.class_counts().tolist(), strict=True)
        )
    }


def thresholds_of(curves: Mapping[str, RecallCurve], recall: float | None = None) -> dict[str, float]:
    """For each class, the threshold of the best F2 score, or the one that reaches `recall`."""
    if recall is not None:
        _warn_if_short({name: own.most_hits / max(own.objects, 1) for name, own in curves.items()}, recall)
    return {name: own.threshold(recall) for name, own in curves.items()}


def recall_table(curves: Mapping[str, RecallCurve]) -> dict[str, list[float]]:
    """Each class's threshold for a recall of 1%, 2% and so on, as far as it gets. Small enough to store."""
    return {
        name: [own.threshold(step / 100) for step in range(1, 100 * own.most_hits // max(own.objects, 1) + 1)]
        for name, own in curves.items()
    }


def look_up(table: Mapping[str, Sequence[float]], recall: float) -> dict[str, float]:
    """The thresholds of a `recall_table` for one target, for the classes that it has any for."""
    _warn_if_short({name: len(row) / 100 for name, row in table.items()}, recall)
    percent = _round_up(100 * recall)
    return {name: row[:percent][-1] for name, row in table.items() if row}


def _warn_if_short(reached: Mapping[str, float], recall: float) -> None:
    check_number("recall", recall, 0, 1)
    if short := [f"{name} {most:.2f}" for name, most in reached.items() if most < recall]:
        log.warning(f"No threshold gives a recall of {recall} for every class. At most: {', '.join(short)}.")


def _round_up(count: float) -> int:
    return max(math.ceil(round(count, 6)), 1)  # 0.07 × 100 is a little over 7
