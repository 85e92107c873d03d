"""COCO results files: ours, and those of other tools."""

import json
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from openwater.boxes import Detections
from openwater.data.index import Split
from openwater.errors import OpenwaterError, suggest

Record = dict[str, Any]  # image_id, category_id, bbox as [x, y, width, height], score


def coco_box(box: Sequence[float]) -> list[float]:
    left, top, right, bottom = box
    return [round(value, 3) for value in (left, top, right - left, bottom - top)]


def to_records(split: Split, detections: Sequence[Detections]) -> list[Record]:
    """With the data set's own ids, as a submission needs them."""
    return [
        {
            "image_id": frame.id,
            "category_id": split.category_ids[label],
            "bbox": coco_box(box),
            "score": round(score, 7),
        }
        for frame, found in zip(split.frames, detections, strict=True)
        for box, score, label in zip(*(values.tolist() for values in found), strict=True)
    ]


def read_predictions(path: Path, split: Split) -> list[Detections]:
    try:
        records = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise OpenwaterError(f"Cannot read the predictions in {path}: {error}") from error
    if not isinstance(records, list):
        raise OpenwaterError(
            f"{path} is not a COCO results file: a list of image_id, category_id, bbox and score."
        )
    return from_records(records, split, str(path))


def from_records(
    records: Sequence[Record], split: Split, source: str = "the predictions"
) -> list[Detections]:
    """A record has a `file_name` or an `image_id`, and a `category_name` or a `category_id`.

    Names win over ids, which other tools often renumber. Whatever the split does not have is refused.
    """
    finder = _Finder(split)
    rows: list[list[list[float]]] = [[] for _ in split.frames]
    for number, record in enumerate(records, 1):
        try:
            x, y, width, height = map(float, record["bbox"])
            row = [x, y, x + width, y + height, float(record["score"]), finder.label(record)]
            if not math.isfinite(sum(row)) or width < 0 or height < 0:
                raise ValueError("its numbers must be finite, and its width and height not negative")
            rows[finder.frame(record)].append(row)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise OpenwaterError(
                f"Prediction {number} of {source} does not fit the {split.name} split: {cause}"
            ) from error
    tables = (
        torch.tensor(sorted(own, key=lambda row: -row[4]), dtype=torch.float64).view(-1, 6) for own in rows
    )
    return [Detections(table[:, :4], table[:, 4], table[:, 5].long()) for table in tables]


def _as_key(value: object) -> str:
    """An id is the same as 7, "7" and, once it has been through an array, 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class _Finder:
    def __init__(self, split: Split) -> None:
        self.classes = split.classes
        self.by_category_id = {str(key): label for label, key in enumerate(split.category_ids)}
        self.by_id = {str(frame.id): index for index, frame in enumerate(split.frames)}
        self.by_name = {frame.name: index for index, frame in enumerate(split.frames)}
        self.by_stem: dict[str, list[int]] = {}
        for index, frame in enumerate(split.frames):
            self.by_stem.setdefault(PurePosixPath(frame.name).stem, []).append(index)

    def label(self, record: Record) -> int:
        if "category_name" in record:
            if (name := str(record["category_name"])) not in self.classes:
                raise ValueError(f"there is no class {name}. {suggest(name, self.classes)}")
            return self.classes.index(name)
        if (key := _as_key(record["category_id"])) not in self.by_category_id:
            known = ", ".join(
                f"{key} {name}" for key, name in zip(self.by_category_id, self.classes, strict=True)
            )
            raise ValueError(
                f"there is no category {key}, only {known}. Give each prediction a category_name."
            )
        return self.by_category_id[key]

    def frame(self, record: Record) -> int:
        if "file_name" not in record and _as_key(record["image_id"]) in self.by_id:
            return self.by_id[_as_key(record["image_id"])]
        given = record["file_name"] if "file_name" in record else record["image_id"]
        if not isinstance(given, str):
            raise ValueError(f"there is no image with id {given}. Is it the right split, without data.limit?")
        name = given.replace("\\", "/")
        if name in self.by_name:
            return self.by_name[name]
        matches = self.by_stem.get(name) or self.by_stem.get(PurePosixPath(name).stem, [])
        if len(matches) != 1:
            raise ValueError(f"{len(matches) or 'no'} images are called {given}.")
        return matches[0]
