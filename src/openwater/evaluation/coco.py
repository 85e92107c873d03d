"""COCO's metrics, through torchmetrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchmetrics.detection import MeanAveragePrecision

from openwater.boxes import Detections
from openwater.data.index import NO_CLASS, Frame, Split

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"": 0, "s": 1, "m": 2, "l": 3}  # the suffix of each of COCO's area ranges


def coco_metrics(split: Split, detections: Sequence[Detections], cap: int) -> dict[str, Any]:
    """AP, AP50, AP75, APs, APm, APl, AR1, AR10 and AR at the cap, overall and under "per_class".

    A figure is None where there is no object to find.
    """
    metric = MeanAveragePrecision(
        # torchmetrics' own thresholds are rounded to fp32, which moves AP in the fourth decimal.
        iou_thresholds=IOU_THRESHOLDS.tolist(),
        rec_thresholds=np.linspace(0, 1, 101).tolist(),
        max_detection_thresholds=[1, 10, cap],
        extended_summary=True,
        backend="faster_coco_eval",  # pycocotools' summary is wrong for any cap but 100
        sync_on_compute=False,
    )
    metric.warn_on_many_detections = False
    metric.update(
        [found._replace(boxes=found.boxes.double())._asdict() for found in detections],
        [_truth(frame, len(split.classes)) for frame in split.frames],
    )
    computed = metric.compute()

    precision = np.full((len(IOU_THRESHOLDS), 101, len(split.classes), len(SIZES), 3), -1.0)
    recall = precision[:, 0].copy()  # both: IoU threshold, (recall,) class, size, cap
    seen = computed["classes"].reshape(-1).numpy()
    if len(seen):
        precision[:, :, seen], recall[:, seen] = computed["precision"].numpy(), computed["recall"].numpy()
    per_class = {
        name: _summary(precision[:, :, [label]], recall[:, [label]], cap)
        for label, name in enumerate(split.classes)
    }
    return _summary(precision, recall, cap) | {"per_class": per_class}


def _truth(frame: Frame, num_classes: int) -> dict[str, torch.Tensor]:
    """COCO ignores a region for one class, so a region without a class is repeated for each."""
    is_general = frame.labels == NO_CLASS
    rows = np.concatenate([np.flatnonzero(~is_general), np.flatnonzero(is_general).repeat(num_classes)])
    labels = np.concatenate([frame.labels[~is_general], np.tile(np.arange(num_classes), is_general.sum())])
    return {
        "boxes": torch.from_numpy(frame.boxes[rows]),
        "labels": torch.from_numpy(labels),
        "iscrowd": torch.from_numpy(frame.ignored[rows]).long(),
    }


def _summary(precision: np.ndarray, recall: np.ndarray, cap: int) -> dict[str, float | None]:
    cells = {f"AP{suffix}": precision[..., size, -1] for suffix, size in SIZES.items()}
    cells |= {"AP50": precision[0, ..., 0, -1], "AP75": precision[5, ..., 0, -1]}
    cells |= {f"AR{count}": recall[..., 0, position] for position, count in enumerate((1, 10, cap))}
    return {
        name: float(values[values >= 0].mean()) if (values >= 0).any() else None
        for name, values in cells.items()
    }
