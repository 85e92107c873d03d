"""COCO's metrics: a torchmetrics Metric on faster-coco-eval."""

import gc
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from faster_coco_eval import COCO, COCOeval_faster
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from openwater.boxes import Detections
from openwater.data.index import NO_CLASS, Frame, Split

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"": 0, "s": 1, "m": 2, "l": 3}  # the suffix of each of COCO's area ranges


class CocoMetrics(Metric):
    """AP, AP50, AP75, APs, APm, APl, AR1, AR10 and AR at the cap, overall and under "per_class".

    A figure is None where there is no object to find. torchmetrics' own MeanAveragePrecision has the same
    backend, but converts boxes one at a time, which takes longer than scoring them.
    """

    full_state_update = False
    # Rows of frame number, class, box, and then a score or whether the region is ignored.
    found: list[Tensor]
    truth: list[Tensor]

    def __init__(self, classes: tuple[str, ...], cap: int) -> None:
        super().__init__(sync_on_compute=False)
        self.classes, self.cap = classes, cap
        for name in ("found", "truth"):
            self.add_state(name, [], "cat")

    def update(self, found: Detections, frame: Frame) -> None:
        def rows(*columns: Any) -> Tensor:
            return torch.from_numpy(
                np.column_stack([np.full(len(columns[0]), len(self.truth), float), *columns])
            )

        self.found.append(rows(found.labels, found.boxes, found.scores))
        # COCO ignores a region for one class, so a region without a class is repeated for each.
        applies = (frame.labels[:, None] == np.arange(len(self.classes))) | (frame.labels == NO_CLASS)[
            :, None
        ]
        own, labels = applies.nonzero()
        self.truth.append(rows(labels, frame.boxes[own], frame.ignored[own]))

    def compute(self) -> dict[str, Any]:
        sets = self._as_coco(self.truth, "iscrowd"), self._as_coco(self.found, "score")
        evaluation = COCOeval_faster(*sets, "bbox")
        evaluation.params.maxDets = [1, 10, self.cap]
        evaluation.evaluate()
        evaluation.accumulate()
        # Both by IoU threshold, (recall,) class, size and cap.
        precision, recall = evaluation.eval["precision"], evaluation.eval["recall"]
        per_class = {
            name: _summary(precision[:, :, [label]], recall[:, [label]], self.cap)
            for label, name in enumerate(self.classes)
        }
        return _summary(precision, recall, self.cap) | {"per_class": per_class}

    def _as_coco(self, rows: list[Tensor], last_column: str) -> COCO:
        table = dim_zero_cat(rows).numpy()
        sizes = table[:, 4:6] - table[:, 2:4]
        last = table[:, 6].astype(int) if last_column == "iscrowd" else table[:, 6]
        columns = *table[:, :2].astype(int).T, np.hstack([table[:, 2:4], sizes]), sizes.prod(1), last
        # From 1: an annotation whose id is 0 never counts as matched.
        numbered = enumerate(zip(*(column.tolist() for column in columns), strict=True), 1)
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(len(rows))],
            "categories": [{"id": label} for label in range(len(self.classes))],
            "annotations": [
                {
                    "id": number,
                    "image_id": image,
                    "category_id": label,
                    "bbox": box,
                    "area": area,
                    last_column: value,
                }
                for number, (image, label, box, area, value) in numbered
            ],
        }
        coco.createIndex()
        return coco


def coco_metrics(split: Split, detections: Sequence[Detections], cap: int) -> dict[str, Any]:
    metric = CocoMetrics(split.classes, cap)
    for found, frame in zip(detections, split.frames, strict=True):
        metric.update(found, frame)
    # The collector would walk half a million new records over and over, and take as long as the scoring.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return metric.compute()
    finally:
        if was_collecting:
            gc.enable()


def _summary(precision: np.ndarray, recall: np.ndarray, cap: int) -> dict[str, float | None]:
    cells = {f"AP{suffix}": precision[..., size, -1] for suffix, size in SIZES.items()}
    cells |= {"AP50": precision[0, ..., 0, -1], "AP75": precision[5, ..., 0, -1]}
    cells |= {f"AR{count}": recall[..., 0, position] for position, count in enumerate((1, 10, cap))}
    return {
        name: float(values[values >= 0].mean()) if (values >= 0).any() else None
        for name, values in cells.items()
    }
