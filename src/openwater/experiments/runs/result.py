"""What scoring leaves behind, for runs and `evaluate` alike: the result, predictions and labels."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from openwater.boxes import Detections
from openwater.data.index import Dataset, Frame, Split
from openwater.evaluation.metrics import score
from openwater.evaluation.predictions import from_records, to_records
from openwater.files import write_json
from openwater.outputs import LABELS, PREDICTIONS


def write_predictions(folder: Path, split: Split, detections: Sequence[Detections]) -> list[Detections]:
    """Returns them as they were written, so that scoring the file again gives the same figures."""
    records = to_records(split, detections)
    write_json(folder / PREDICTIONS, records, indent=None)
    return from_records(records, split)


def record_scores(
    folder: Path, dataset: Dataset, split: Split, detections: Sequence[Detections]
) -> dict[str, Any]:
    """Writes the labels, and returns the result's "data" and "metrics"."""
    write_labels(folder, split)
    return {
        "data": {
            "name": dataset.name,
            "split": split.name,
            "images": len(split.frames),
            "fingerprint": split.fingerprint(),
        },
        "metrics": score(split, detections, dataset.detection_cap),
    }


def write_labels(folder: Path, split: Split) -> None:
    """So that a report needs the data set only for its pictures."""

    def as_json(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.tolist()
        return str(value.resolve()) if isinstance(value, Path) else value

    frames = [{key: as_json(value) for key, value in asdict(frame).items()} for frame in split.frames]
    header = {"name": split.name, "classes": split.classes, "category_ids": split.category_ids}
    write_json(folder / LABELS, header | {"frames": frames}, indent=None)


def read_labels(folder: Path) -> Split:
    stored = json.loads((folder / LABELS).read_bytes())
    frames = [
        Frame(
            **frame
            | {
                "path": Path(frame["path"]),
                "boxes": np.array(frame["boxes"], np.float64).reshape(-1, 4),
                "labels": np.array(frame["labels"], np.int64),
                "ignored": np.array(frame["ignored"], bool),
            }
        )
        for frame in stored["frames"]
    ]
    return Split(stored["name"], frames, tuple(stored["classes"]), tuple(stored["category_ids"]))
