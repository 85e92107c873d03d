"""COCO's matching and its figures, in arrays. The tests hold them equal to pycocotools'.

COCO evaluators take a Python record for each detection, which costs more than a GPU's pass over the frames.
Here detections stay in arrays, and only the few that overlap an object are matched.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from openwater.boxes import Detections
from openwater.data.index import NO_CLASS, Frame, Split, box_areas
from openwater.evaluation.curves import FALSE_ALARM, HIT, IGNORED, IOU_THRESHOLDS, RECALLS, may_overlap
from openwater.evaluation.size_bins import area_ranges

SIZES = {"": (0, 1e10), "s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)}  # suffix → range of areas
AT_50, AT_75 = 0, 5  # among the IoU thresholds


class FrameTables(NamedTuple):
    found: np.ndarray  # rows of class, area, score, and rank among the frame's detections of that class
    truth: np.ndarray  # rows of class, area, and whether the region is ignored
    pairs: np.ndarray  # a row of `found`, one of `truth` that it could match, and their overlap


def frame_tables(found: Detections, frame: Frame, classes: int, cap: int) -> FrameTables:
    """The detections come best first."""
    labels = found.labels.numpy()
    order = labels.argsort(kind="stable")
    ranks = np.arange(len(order)) - labels[order].searchsorted(labels[order])
    kept, ranks = order[ranks < max(_caps(cap))], ranks[ranks < max(_caps(cap))]
    labels, boxes = labels[kept], found.boxes.numpy()[kept].astype(float)

    # COCO ignores a region for one class, so a region without a class is repeated for each.
    given = frame.labels[:, None]
    own, true_labels = ((given == np.arange(classes)) | (given == NO_CLASS)).nonzero()
    regions, is_ignored = frame.boxes[own], frame.ignored[own]

    columns, rows = ((true_labels[:, None] == labels) & may_overlap(regions, boxes)).nonzero()
    overlaps = _overlaps(boxes[rows], regions[columns], is_ignored[columns])
    return FrameTables(
        _table(labels, box_areas(boxes), found.scores.numpy()[kept], ranks),
        _table(true_labels, frame.areas[own], is_ignored),
        _table(rows, columns, overlaps)[overlaps >= IOU_THRESHOLDS[0]],
    )


class CocoMatches:
    """What became of each detection, at each IoU threshold, in COCO's sizes and in the bins of `edges`."""

    def __init__(
        self, tables: Sequence[FrameTables], classes: Sequence[str], cap: int, edges: Sequence[float] = ()
    ) -> None:
        self.classes, self.caps = classes, _caps(cap)
        self.ranges = SIZES | area_ranges(edges)
        found, truth, pairs = map(np.concatenate, zip(*tables, strict=True))
        lengths = np.array([list(map(len, own)) for own in tables])
        self.frames, self.true_frames, pair_frames = (np.arange(len(tables)).repeat(own) for own in lengths.T)
        pairs[:, :2] += (lengths.cumsum(0) - lengths)[pair_frames, :2]  # rows now count through all frames

        self.labels, self.areas, scores, self.ranks = found.T
        self.true_labels, true_areas, is_ignored = truth.T
        self.is_wanted = _in_ranges(true_areas, self.ranges.values()) & (is_ignored == 0)[:, None]
        self.near, self.is_matched, self.is_hit = _match(pairs, self.ranks, self.is_wanted, is_ignored > 0)
        self.row_in_near = np.full(len(found), -1)
        self.row_in_near[self.near] = np.arange(len(self.near))
        self.ranked = []  # each class's detections, by falling score
        for label in range(len(classes)):
            own = np.flatnonzero((self.labels == label) & (self.ranks < cap))
            self.ranked.append(own[np.argsort(-scores[own], kind="stable")])

    @classmethod
    def of(
        cls, split: Split, detections: Sequence[Detections], cap: int, edges: Sequence[float] = ()
    ) -> "CocoMatches":
        pairs = zip(detections, split.frames, strict=True)
        tables = [frame_tables(found, frame, len(split.classes), cap) for found, frame in pairs]
        return cls(tables, split.classes, cap, edges)

    def object_frames(self, label: int, size: str) -> np.ndarray:
        """The frame of each object of one class and size."""
        return self.true_frames[
            (self.true_labels == label) & self.is_wanted[:, list(self.ranges).index(size)]
        ]

    def outcomes(self, label: int, size: str) -> tuple[np.ndarray, np.ndarray]:
        """The frames (N,) and the outcomes (N, thresholds) of one class's detections, by falling score."""
        own, position = self.ranked[label], list(self.ranges).index(size)
        unmatched = np.where(_in_ranges(self.areas[own], [self.ranges[size]]), FALSE_ALARM, IGNORED)
        outcomes = unmatched.astype(np.int8).repeat(len(IOU_THRESHOLDS), 1)
        is_near = self.row_in_near[own] >= 0
        rows = self.row_in_near[own[is_near]]
        cases = [self.is_hit[rows, position], self.is_matched[rows, position]]
        outcomes[is_near] = np.select(cases, [HIT, IGNORED], unmatched[is_near])
        return self.frames[own], outcomes

    def metrics(self) -> dict[str, Any]:
        """AP, AP50, AP75, APs, APm, APl, AR1, AR10 and AR at the cap, overall and under "per_class".

        A figure is None where there is no object to find. Given edges, there is also "by_size".
        """
        # By class, and then by size and threshold or by cap and threshold.
        precision = np.full((len(self.classes), len(self.ranges), len(IOU_THRESHOLDS)), np.nan)
        recall = np.full((len(self.classes), len(self.caps), len(IOU_THRESHOLDS)), np.nan)
        for label, own in enumerate(self.ranked):
            objects = self.is_wanted[self.true_labels == label].sum(0)
            if not objects[0]:
                continue
            is_own, ranks = self.labels[self.near] == label, self.ranks[self.near]
            recall[label] = [self.is_hit[is_own & (ranks < cap), 0].sum(0) / objects[0] for cap in self.caps]
            is_near, is_sized = self.row_in_near[own] >= 0, _in_ranges(self.areas[own], self.ranges.values())
            rows = self.row_in_near[own[is_near]]
            for size in np.flatnonzero(objects):
                # A detection of this size is a false alarm unless it has a match.
                excused = (self.is_matched[rows, size] & is_sized[is_near, size, None]).cumsum(0)
                false_alarms = is_sized[:, size].cumsum()[is_near, None] - excused
                is_hit = self.is_hit[rows, size]
                precision[label, size] = _average_precision(is_hit, false_alarms, objects[size])

        per_class = {
            name: _summary(precision[[label]], recall[[label]], self.caps)
            for label, name in enumerate(self.classes)
        }
        metrics: dict[str, Any] = _summary(precision, recall, self.caps) | {"per_class": per_class}
        by_size = {
            name: _means(_by_threshold(precision[:, size])) | {"objects": int(self.is_wanted[:, size].sum())}
            for size, name in enumerate(self.ranges)
            if name not in SIZES
        }
        return metrics | {"by_size": by_size} if by_size else metrics


def _caps(cap: int) -> tuple[int, int, int]:
    return 1, 10, cap


def _table(*columns: np.ndarray) -> np.ndarray:
    return np.array(columns, float).T


def _in_ranges(areas: np.ndarray, ranges: Iterable[tuple[float, float]]) -> np.ndarray:
    return np.stack([(least <= areas) & (areas <= most) for least, most in ranges], 1)


def _overlaps(boxes: np.ndarray, regions: np.ndarray, is_ignored: np.ndarray) -> np.ndarray:
    """IoU, or the share of a box that an ignored region covers. Rounded as from COCO's x, y, w and h."""
    ends = (corners[:, :2] + (corners[:, 2:] - corners[:, :2]) for corners in (boxes, regions))
    width, height = (np.minimum(*ends) - np.maximum(boxes[:, :2], regions[:, :2])).clip(0).T
    shared, own = width * height, box_areas(boxes)
    whole = np.where(is_ignored, own, own + box_areas(regions) - shared)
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
    is_matched, is_hit = np.zeros((2, len(near), is_wanted.shape[1], len(IOU_THRESHOLDS)), bool)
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
    cells |= _by_threshold(precision[:, 0])
    return _means(cells | {f"AR{cap}": recall[:, position] for position, cap in enumerate(caps)})


def _by_threshold(precision: np.ndarray) -> dict[str, np.ndarray]:
    return {"AP": precision, "AP50": precision[:, AT_50], "AP75": precision[:, AT_75]}


def _means(cells: dict[str, np.ndarray]) -> dict[str, float | None]:
    return {
        name: None if np.isnan(values).all() else float(np.nanmean(values)) for name, values in cells.items()
    }
