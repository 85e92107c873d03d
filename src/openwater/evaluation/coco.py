"""COCO's box metrics, as a torchmetrics Metric."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from openwater.boxes import Detections
from openwater.data.index import Frame, Split
from openwater.evaluation.coco_matching import CocoMatches, FrameTables, frame_tables


class CocoMetrics(Metric):
    """Updated with one frame at a time, whose detections come best first. It gives `CocoMatches.metrics`."""

    full_state_update = False
    found: list[Tensor]  # these three hold the `FrameTables` of each frame
    truth: list[Tensor]
    pairs: list[Tensor]

    def __init__(self, classes: tuple[str, ...], cap: int, edges: Sequence[float] = ()) -> None:
        super().__init__(sync_on_compute=False)
        self.classes, self.cap, self.edges = classes, cap, edges
        for name in FrameTables._fields:
            self.add_state(name, [])

    def update(self, found: Detections, frame: Frame) -> None:
        tables = frame_tables(found, frame, len(self.classes), self.cap)
        for state, table in zip((self.found, self.truth, self.pairs), tables, strict=True):
            state.append(torch.from_numpy(table))

    def compute(self) -> dict[str, Any]:
        states = zip(self.found, self.truth, self.pairs, strict=True)
        tables = [FrameTables(*(table.numpy() for table in own)) for own in states]
        return CocoMatches(tables, self.classes, self.cap, self.edges).metrics()


def coco_metrics(
    split: Split, detections: Sequence[Detections], cap: int, edges: Sequence[float] = ()
) -> dict[str, Any]:
    metric = CocoMetrics(split.classes, cap, edges)
    for found, frame in zip(detections, split.frames, strict=True):
        metric.update(found, frame)
    return metric.compute()
