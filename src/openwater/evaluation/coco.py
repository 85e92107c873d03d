"""COCO's box metrics, as a torchmetrics Metric. The tests hold them equal to pycocotools'.

COCO evaluators take a Python record for each detection, which costs more than a GPU's pass over the frames.
Here detections stay in arrays, and only the few that overlap an object are matched.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from openwater.boxes import Detections
from openwater.data.index import NO_CLASS, Frame, Split
from openwater.evaluation.curves import IOU_THRESHOLDS, may_overlap

RECALLS = np.linspace(0, 1, 101)
SIZES = {"": (0, 1e10), "s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)}  # suffix → range of areas


class CocoMetrics(Metric):
    """AP, AP50, AP75, APs, APm, APl, AR1, AR10 and AR at the cap, overall and under "per_class".

    A figure is None where there is no object to find. Each frame's detections come best first.
    """

    full_state_update = False
    found: list[Tensor]  # rows of class, area, score, and rank among the frame's detections of that class
    truth: list[Tensor]  # rows of class, area, and whether the region is ignored
    pairs: list[Tensor]  # a row of its frame's `found`, one of `truth` that it could match, and their overlap

    def __init__(self, classes: tuple[str, ...], cap: int) -> None:
        super().__init__(sync_on_compute=False)
        self.classes, self.caps = classes, (1, 10, cap)
        for name in ("found", "truth", "pairs"):
            self.add_state(name, [])  # a table for each frame

    def update(self, found: Detections, frame: Frame) -> None:
        labels = found.labels.numpy()
        order = labels.argsort(kind="stable")
        ranks = np.arange(len(order)) - labels[order].searchsorted(labels[order])
        kept, ranks = order[ranks < max(self.caps)], ranks[ranks < max(self.caps)]
        labels, boxes = labels[kept], found.boxes.numpy()[kept].astype(float)

        # COCO ignores a region for one class, so a region without a class is repeated for each.
        given = frame.labels[:, None]
        own, true_labels = ((given == np.arange(len(self.classes))) | (given == NO_CLASS)).nonzero()
        regions, is_ignored = frame.boxes[own], frame.ignored[own]

        columns, rows = ((true_labels[:, None] == labels) & may_overlap(regions, boxes)).nonzero()
        overlaps = _overlaps(boxes[rows], regions[columns], is_ignored[columns])
        pairs = rows, columns, overlaps
        self.pairs.append(_table(*(column[overlaps >= IOU_THRESHOLDS[0]] for column in pairs)))
        self.found.append(_table(labels, _areas(boxes), found.scores.numpy()[kept], ranks))
        self.truth.append(_table(true_labels, _areas(regions), is_ignored))

    def compute(self) -> dict[str, Any]:
        labels, areas, scores, ranks = dim_zero_cat(self.found).numpy().T
        true_labels, true_areas, is_ignored = dim_zero_cat(self.truth).numpy().T
        is_wanted = _by_size(true_areas) & (is_ignored == 0)[:, None]
        near, is_matched, is_hit = _match(self._all_pairs(), ranks, is_wanted, is_ignored > 0)

        # By class, and then by size and threshold or by cap and threshold.
        precision = np.full((len(self.classes), len(SIZES), len(IOU_THRESHOLDS)), np.nan)
        recall = np.full((len(self.classes), len(self.caps), len(IOU_THRESHOLDS)), np.nan)
        row_in_near = np.full(len(labels), -1)
        row_in_near[near] = np.arange(len(near))
        for label in range(len(self.classes)):
            objects = is_wanted[true_labels == label].sum(0)
            if not objects[0]:
                continue
            recall[label] = [
                is_hit[(labels[near] == label) & (ranks[near] < cap), 0].sum(0) / objects[0]
                for cap in self.caps
            ]
            own = np.flatnonzero((labels == label) & (ranks < self.caps[-1]))
            own = own[np.argsort(-scores[own], kind="stable")]
            is_near, is_sized = row_in_near[own] >= 0, _by_size(areas[own])
            rows = row_in_near[own[is_near]]
            for size in np.flatnonzero(objects):
                # A detection of this size is a false alarm unless it has a match.
                excused = (is_matched[rows, size] & is_sized[is_near, size, None]).cumsum(0)
                false_alarms = is_sized[:, size].cumsum()[is_near, None] - excused
                precision[label, size] = _average_precision(is_hit[rows, size], false_alarms, objects[size])

        per_class = {
            name: _summary(precision[[label]], recall[[label]], self.caps)
            for label, name in enumerate(self.classes)
        }
        return _summary(precision, recall, self.caps) | {"per_class": per_class}

    def _all_pairs(self) -> np.ndarray:
        """With rows counted through all frames."""
        lengths = np.array([(len(f), len(t), 0) for f, t in zip(self.found, self.truth, strict=True)])
        starts = np.repeat(lengths.cumsum(0) - lengths, [len(own) for own in self.pairs], 0)
        return dim_zero_cat(self.pairs).numpy() + starts


def coco_metrics(split: Split, detections: Sequence[Detections], cap: int) -> dict[str, Any]:
    metric = CocoMetrics(split.classes, cap)
    for found, frame in zip(detections, split.frames, strict=True):
        metric.update(found, frame)
    return metric.compute()


def _table(*columns: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(columns, float).T)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _by_size(areas: np.ndarray) -> np.ndarray:
    return np.stack([(least <= areas) & (areas <= most) for least, most in SIZES.values()], 1)


def _overlaps(boxes: np.ndarray, regions: np.ndarray, is_ignored: np.ndarray) -> np.ndarray:
    """IoU, or the share of a box that an ignored region covers. Rounded as from COCO's x, y, w and h."""
    ends = (corners[:, :2] + (corners[:, 2:] - corners[:, :2]) for corners in (boxes, regions))
    width, height = (np.minimum(*ends) - np.maximum(boxes[:, :2], regions[:, :2])).clip(0).T
    shared, own = width * height, _areas(boxes)
    whole = np.where(is_ignored, own, own + _areas(regions) - shared)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


def _match(
    pairs: np.ndarray, ranks: np.ndarray, is_wanted: np.ndarray, is_ignored: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detections that have a pair, and (N, sizes, thresholds) whether each matched, and a wanted object.

    By rank, each takes the free region that it overlaps most, a wanted one if it can and the last in a tie.
    Detections of one rank never compete, so they take their turn together.
    """
    rows, regions, overlaps = *pairs[:, :2].T.astype(int), pairs[:, 2]
    near, positions = np.unique(rows, return_inverse=True)
    is_matched, is_hit = np.zeros((2, len(near), len(SIZES), len(IOU_THRESHOLDS)), bool)
    is_free = np.ones((len(is_wanted), *is_hit.shape[1:]), bool)
    order = np.lexsort((regions, overlaps, rows, ranks[rows]))
    turns = np.split(order, np.flatnonzero(np.diff(ranks[rows[order]])) + 1) if len(order) else []
    for turn in turns:
        offered, count = regions[turn], len(turn)
        preference = np.arange(1, count + 1)[:, None] + count * is_wanted[offered]
        is_open = is_free[offered] & (overlaps[turn, None, None] >= IOU_THRESHOLDS)
        takers, starts = np.unique(positions[turn], return_index=True)
        best = np.maximum.reduceat(preference[..., None] * is_open, starts)
        is_matched[takers], is_hit[takers] = best > 0, best > count
        _, size, threshold = best.nonzero()
        taken = offered[(best[best > 0] - 1) % count]
        is_free[taken, size, threshold] = is_ignored[taken]  # which takes any number
    return near, is_matched, is_hit


def _average_precision(is_hit: np.ndarray, false_alarms: np.ndarray, objects: int) -> list[float]:
    """For each threshold, from (N, thresholds) in order of falling score, with the false alarms so far."""
    hits = is_hit.cumsum(0)
    precision = np.vstack([hits / np.maximum(hits + false_alarms, 1), np.zeros(len(IOU_THRESHOLDS))])
    envelopes = np.maximum.accumulate(precision[::-1])[::-1]
    return [
        envelope[recall.searchsorted(RECALLS)].mean()
        for envelope, recall in zip(envelopes.T, hits.T / objects, strict=True)
    ]


def _summary(precision: np.ndarray, recall: np.ndarray, caps: Sequence[int]) -> dict[str, float | None]:
    cells = {f"AP{suffix}": precision[:, size] for size, suffix in enumerate(SIZES)}
    cells |= {"AP50": precision[:, 0, 0], "AP75": precision[:, 0, 5]}
    cells |= {f"AR{cap}": recall[:, position] for position, cap in enumerate(caps)}
    return {
        name: None if np.isnan(values).all() else float(np.nanmean(values)) for name, values in cells.items()
    }
