"""What scoring leaves behind, for runs and `evaluate` alike: the result, predictions and labels."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from openwater.boxes import Detections
from openwater.data.index import Dataset, Frame, Split
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import score_in_full
from openwater.evaluation.predictions import from_records, read_predictions, to_records
from openwater.evaluation.size_bins import DEFAULT_EDGES, SizeBins, size_edges
from openwater.files import write_json
from openwater.outputs import LABELS, PREDICTIONS, read_result, write_result

log = logging.getLogger(__name__)


def write_predictions(folder: Path, split: Split, detections: Sequence[Detections]) -> list[Detections]:
    """Returns them as they were written, so that scoring the file again gives the same figures."""
    records = to_records(split, detections)
    write_json(folder / PREDICTIONS, records, indent=None)
    return from_records(records, split)


def record_scores(
    folder: Path,
    dataset: Dataset,
    split: Split,
    detections: Sequence[Detections],
    size_bins: SizeBins = DEFAULT_EDGES,
) -> dict[str, Any]:
    """Writes the labels, and returns the result's "data" and "metrics"."""
    write_labels(folder, split)
    fold = dataset.fold
    return {
        "data": {
            "name": dataset.name,
            "split": split.name,
            "images": len(split.frames),
            "fingerprint": split.fingerprint(),
            **({"fold": fold.index, "folds": fold.count, "division": fold.division} if fold else {}),
        },
        "metrics": score_in_full(split, detections, dataset.detection_cap, size_edges(size_bins)),
    }


def has_size_bins(result: dict[str, Any], size_bins: SizeBins) -> bool:
    return bool(result["metrics"].get("size_bins") == list(size_edges(size_bins)))


def rescore_if_outdated(folder: Path, split: Split, size_bins: SizeBins) -> None:
    """A result with other size bins, or with none as 0.1.0 left it, is scored again from its predictions."""
    result = read_result(folder)
    if has_size_bins(result, size_bins) or result["data"].get("fingerprint") != split.fingerprint():
        return
    try:
        stored = read_labels(folder).with_fields_of(split, "stated_areas")
        detections = read_predictions(folder / PREDICTIONS, stored)
    except OpenwaterError as error:
        log.warning(f"{folder} keeps its scores, without these size_bins. {error}")
        return
    cap = result["metrics"]["detection_cap"]
    result["metrics"] |= score_in_full(stored, detections, cap, size_edges(size_bins))
    write_labels(folder, stored)
    write_result(folder, result)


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
    try:
        stored = json.loads((folder / LABELS).read_bytes())
        frames = list(map(_read_frame, stored["frames"]))
        return Split(stored["name"], frames, tuple(stored["classes"]), tuple(stored["category_ids"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OpenwaterError(f"Cannot read {folder / LABELS}: {error}") from error


def _read_frame(stored: dict[str, Any]) -> Frame:
    areas = stored.get("stated_areas")
    converted: dict[str, Any] = {
        "path": Path(stored["path"]),
        "boxes": np.array(stored["boxes"], np.float64).reshape(-1, 4),
        "labels": np.array(stored["labels"], np.int64),
        "ignored": np.array(stored["ignored"], bool),
        "stated_areas": None if areas is None else np.array(areas, np.float64),
    }
    return Frame(**stored | converted)
