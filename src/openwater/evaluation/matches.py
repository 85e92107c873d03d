"""What became of every detection and every object of a split, by the papers' matching at IoU 0.5."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from openwater.boxes import Detections
from openwater.data.index import Split
from openwater.evaluation.curves import FALSE_ALARM, HIT, match


class Objects(NamedTuple):
    """Every labelled object of a split, frame after frame. Ignored regions are not among them."""

    frames: np.ndarray  # (M,) indices into the split's frames
    boxes: np.ndarray  # (M, 4)
    labels: np.ndarray  # (M,)


class Matches(NamedTuple):
    """Every detection of a split, frame after frame and best first."""

    frames: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,)
    by_iou: np.ndarray  # (N, thresholds) HIT, FALSE_ALARM or IGNORED
    objects: np.ndarray  # (N,) for a hit, an index into Objects; otherwise -1

    @property
    def outcomes(self) -> np.ndarray:
        """At IoU 0.5."""
        return self.by_iou[:, 0]

    def where(self, chosen: np.ndarray) -> "Matches":
        return Matches(*(values[chosen] for values in self))

    def found(self, objects: Objects) -> np.ndarray:
        """Whether each object has a hit among these."""
        return np.isin(np.arange(len(objects.labels)), self.objects)


def list_objects(split: Split) -> Objects:
    return Objects(
        np.repeat(np.arange(len(split.frames)), [len(frame.objects) for frame in split.frames]),
        np.concatenate([frame.boxes[~frame.ignored] for frame in split.frames]),
        np.concatenate([frame.objects for frame in split.frames]),
    )


def match_split(split: Split, detections: Sequence[Detections], limit: int) -> Matches:
    """Of the best `limit` detections of each frame."""
    parts, earlier_objects = [], 0
    for index, (frame, everything) in enumerate(zip(split.frames, detections, strict=True)):
        found = Detections(*(values[:limit] for values in everything))
        outcomes, picked = match(found, frame)
        is_hit = outcomes[:, 0] == HIT
        objects = np.full(len(picked), -1)
        objects[is_hit] = earlier_objects + np.cumsum(~frame.ignored)[picked[is_hit]] - 1
        earlier_objects += len(frame.objects)
        arrays = (values.numpy() for values in found)
        parts.append((np.full(len(picked), index), *arrays, outcomes, objects))
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


def confusion_matrix(split: Split, matches: Matches) -> np.ndarray:
    """Counts by true class (rows) and predicted class (columns). The last of each is the background.

    Hits make the diagonal, so it agrees with recall. A false alarm on a missed object of another class is a
    confusion.
    """
    objects, background = list_objects(split), len(split.classes)
    found = matches.found(objects)
    predicted_as = np.where(found, objects.labels, background)
    alarms = matches.where(matches.outcomes == FALSE_ALARM)
    is_on_background = np.ones(len(alarms.labels), bool)
    for index in np.intersect1d(objects.frames[~found], alarms.frames):
        missed = np.flatnonzero(~found & (objects.frames == index))
        own = np.arange(*np.searchsorted(alarms.frames, [index, index + 1]))
        no_class = np.zeros(len(missed), np.int64)
        outcomes, picked = match(
            Detections(*map(torch.from_numpy, (alarms.boxes[own], alarms.scores[own], np.zeros_like(own)))),
            replace(split.frames[index], boxes=objects.boxes[missed], labels=no_class, ignored=no_class > 0),
        )
        confused = (outcomes[:, 0] == HIT) & (alarms.labels[own] != objects.labels[missed[picked]])
        predicted_as[missed[picked[confused]]] = alarms.labels[own[confused]]
        is_on_background[own[confused]] = False
    counts = np.zeros((background + 1, background + 1), np.int64)
    np.add.at(counts, (objects.labels, predicted_as), 1)
    np.add.at(counts[background], alarms.labels[is_on_background], 1)
    return counts
