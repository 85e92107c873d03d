"""Which detections are hits, and the curves that follow. This needs no torchmetrics."""

import numpy as np
import torch

from openwater.boxes import EPSILON, Detections, area, intersection, iou
from openwater.data.index import NO_CLASS, Frame

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
HIT, FALSE_ALARM, IGNORED = 1, 0, -1


def may_overlap(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Which pairs (few, many) of boxes may overlap. It is far quicker to find than by how much."""
    (left, top, right, bottom), (x0, y0, x1, y1) = few.T[..., None], np.ascontiguousarray(many.T)
    return (left < x1) & (x0 < right) & (top < y1) & (y0 < bottom)


def match(found: Detections, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The outcome (N, thresholds) of each detection, best first, and the row of `frame.boxes` that it picked.

    Each detection picks the object of its class that it overlaps most, and each object accepts the most
    confident detection that picked it. Any other is a false alarm, unless an ignored region covers it.
    """
    outcomes = np.full((len(found.scores), len(IOU_THRESHOLDS)), FALSE_ALARM, np.int8)
    if not len(frame.labels):
        return outcomes, np.zeros(len(outcomes), np.int64)
    boxes = found.boxes.numpy().astype(float)
    applies = (frame.labels[:, None] == found.labels.numpy()) | (frame.labels == NO_CLASS)[:, None]
    pairs = objects, near = (applies & may_overlap(frame.boxes, boxes)).nonzero()
    ours, truth = torch.from_numpy(boxes[near]), torch.from_numpy(frame.boxes[objects])
    covered, overlaps = np.zeros((2, *applies.shape))  # (objects, detections)
    if frame.ignored.any():
        covered[pairs] = (intersection(ours, truth) / (area(ours) + EPSILON)).numpy() * frame.ignored[objects]
        outcomes[covered.max(0)[:, None] >= IOU_THRESHOLDS] = IGNORED
    overlaps[pairs] = iou(ours, truth).numpy() * ~frame.ignored[objects]
    picked = overlaps.argmax(0)
    # The guard in IoU's denominator must not cost a box that lies exactly on a threshold its match.
    rows, columns = np.nonzero(overlaps.max(0)[:, None] >= IOU_THRESHOLDS - EPSILON)
    _, first = np.unique(picked[rows] * len(IOU_THRESHOLDS) + columns, return_index=True)
    outcomes[rows[first], columns[first]] = HIT
    return outcomes, picked


def curve(
    outcomes: np.ndarray, scores: np.ndarray, objects: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Falling scores of one class at one threshold, with the precision and recall down to each."""
    order = np.argsort(-scores, kind="stable")
    order = order[outcomes[order] != IGNORED]
    hits = np.cumsum(outcomes[order] == HIT)
    return scores[order], hits / np.arange(1, len(order) + 1), hits / objects


def average_precision(precision: np.ndarray, recall: np.ndarray) -> float:
    if not len(recall):
        return 0.0
    envelope = np.maximum.accumulate(np.r_[1, precision, 0][::-1])[::-1]
    return float(np.trapezoid(np.interp(RECALLS, np.r_[0, recall, 1], envelope), RECALLS))
