"""Accuracy by class, and by the altitude and gimbal pitch that a frame was taken at."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from openwater.data.index import Split
from openwater.evaluation.curves import RECALLS, average_precision, curve
from openwater.evaluation.matches import Matches, Objects


@dataclass(frozen=True)
class Condition:
    """Something measured for each frame. Its bands are fixed, so that they mean the same in every report."""

    attribute: str  # of Frame
    title: str
    edges: tuple[int, ...]  # each belongs to the band above it
    unit: str

    @property
    def band_names(self) -> list[str]:
        inner = (f"{low}–{high}" for low, high in pairwise(self.edges))
        return [name + self.unit for name in (f"< {self.edges[0]}", *inner, f"≥ {self.edges[-1]}")]

    def bands(self, split: Split) -> np.ndarray:
        """The band of each frame, or -1 where it was not recorded."""
        values = np.array([getattr(frame, self.attribute) for frame in split.frames], float)
        return np.where(np.isnan(values), -1, np.digitize(values, self.edges))


CONDITIONS = (
    Condition("altitude", "Altitude", (20, 50, 100), " m"),
    Condition("pitch", "Gimbal pitch", (30, 60), "°"),
)


def _class_curves(matches: Matches, true_labels: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Precision and recall, for each class that has objects."""
    curves = {}
    for label, count in zip(*np.unique(true_labels, return_counts=True), strict=True):
        own = matches.labels == label
        curves[int(label)] = curve(matches.outcomes[own], matches.scores[own], int(count))[1:]
    return curves


def precision_at_recalls(matches: Matches, objects: Objects, num_classes: int) -> np.ndarray:
    """(classes, RECALLS): the best precision at that recall or more. NaN for a class without objects."""
    table = np.full((num_classes, len(RECALLS)), np.nan)
    for label, (precision, recall) in _class_curves(matches, objects.labels).items():
        envelope = np.maximum.accumulate(np.r_[precision, 0][::-1])[::-1]
        table[label] = envelope[np.searchsorted(recall, RECALLS)]
    return table


def map50_by_band(matches: Matches, objects: Objects, split: Split, condition: Condition) -> np.ndarray:
    """The papers' mAP50 over the frames of each band. NaN for a band without objects."""
    bands = condition.bands(split)
    figures = np.full(len(condition.band_names), np.nan)
    for band in range(len(figures)):
        true_labels = objects.labels[bands[objects.frames] == band]
        if curves := _class_curves(matches.where(bands[matches.frames] == band), true_labels):
            figures[band] = np.mean([average_precision(*pair) for pair in curves.values()])
    return figures
