"""COCO results files: ours, those of other tools, and submissions to the SeaDronesSee benchmark."""

import gc
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Detections, area, iou, sizes
from openwater.data.classes import Renames, class_in_split, map_classes
from openwater.data.formats.records import read_json
from openwater.data.formats.tree import fold_name, image_stem, path_parts, shared_depth
from openwater.data.formats.yolo import LARGEST_FRACTION
from openwater.data.index import NO_CLASS, LabelledClass, Split
from openwater.errors import OpenwaterError, suggest
from openwater.evaluation.file_numbers import names_by_file_number
from openwater.files import write_json
from openwater.models.heads import nms
from openwater.overlapping import overlapping_pairs

Record = dict[str, Any]  # image_id, category_id, bbox as [x, y, width, height], score

SUBMISSION = "submission.json"
AGNOSTIC_SUBMISSION = "submission_class_agnostic.json"
SAME_OBJECT = 0.7  # the IoU above which boxes of different classes are one object


def coco_box(box: Sequence[float]) -> list[float]:
    left, top, right, bottom = box
    return [round(value, 3) for value in (left, top, right - left, bottom - top)]


def to_records(split: Split, detections: Sequence[Detections], rounded: bool = True) -> list[Record]:
    """With the data set's own ids, as a submission needs them."""
    return [
        {
            "image_id": frame.id,
            "category_id": split.category_ids[label],
            "bbox": coco_box(box) if rounded else [box[0], box[1], box[2] - box[0], box[3] - box[1]],
            "score": round(score, 7) if rounded else score,
        }
        for frame, found in zip(split.frames, detections, strict=True)
        for box, score, label in zip(*(values.tolist() for values in found), strict=True)
    ]


def read_predictions(path: Path, split: Split) -> list[Detections]:
    """Those that a run or `evaluate` stored."""
    with _without_garbage_collection():
        records = _read_records(path)
        found = _from_own_records(records, split) or from_records(records, split, str(path))
        del records
    return found


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Searching half a million records for cycles, again and again, takes longer than reading them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _from_own_records(records: Sequence[Record], split: Split) -> list[Detections] | None:
    """As `from_records`, several times faster, if they are just as `to_records` writes them."""
    positions = {frame.id: position for position, frame in enumerate(split.frames)}
    classes = {category: label for label, category in enumerate(split.category_ids)}
    try:
        frames = np.array([positions[record["image_id"]] for record in records])
        labels = np.array([classes[record["category_id"]] for record in records])
        scores = np.array([record["score"] for record in records], float)
        corners, sides = np.array([record["bbox"] for record in records], float).T.reshape(2, 2, len(records))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    is_sound = np.isfinite(corners.sum() + sides.sum() + scores.sum()) and (sides >= 0).all()
    if not is_sound or split.labelled_as or set(map(len, records)) != {4}:
        return None
    order, counts = np.lexsort((-scores, frames)), np.bincount(frames, minlength=len(split.frames)).tolist()
    columns = np.vstack([corners, corners + sides]).T, scores, labels
    return list(map(Detections, *(torch.from_numpy(values[order]).split(counts) for values in columns)))


def import_predictions(path: Path, split: Split, renames: Renames = None) -> list[Detections]:
    """Another tool's, whose ids may be file numbers and whose units may be wrong."""
    records = _read_records(path)
    if names := names_by_file_number(_boxes_by_number(records), split, path):
        records = [
            record if (number := _image_number(record)) is None else record | {"file_name": names[number]}
            for record in records
        ]
    found = from_records(records, split, str(path), renames)
    check_units(found, split, path)
    return found


def _read_records(path: Path) -> list[Record]:
    records = read_json(path)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise OpenwaterError(
            f"{path} is not a COCO results file: a list of image_id, category_id, bbox and score."
        )
    return records


def _image_number(record: Record) -> int | None:
    """Its image id, if that is a number and is all that names its image."""
    key = _as_key(record.get("image_id"))
    return int(key) if "file_name" not in record and re.fullmatch(r"0|[1-9]\d{0,30}", key) else None


def _boxes_by_number(records: Sequence[Record]) -> dict[int, Tensor]:
    boxes: dict[int, list[list[float]]] = {}
    for record in records:
        if (number := _image_number(record)) is not None:
            own = boxes.setdefault(number, [])
            with suppress(KeyError, ValueError):  # `from_records` says what is wrong with it
                own.append(_corners_and_score(record)[:4])
    return {number: torch.tensor(own, dtype=torch.float64).view(-1, 4) for number, own in boxes.items()}


def from_records(
    records: Sequence[Record], split: Split, source: str = "the predictions", renames: Renames = None
) -> list[Detections]:
    """A record has a `file_name` or an `image_id`, and a `category_name` or a `category_id`.

    Names win over ids, which other tools often renumber. Whatever the split does not have is refused.
    """
    images, classes = _ImageFinder(split), _ClassFinder(split, records, renames)
    rows: list[list[list[float]]] = [[] for _ in split.frames]
    for number, record in enumerate(records, 1):
        try:
            own, row = rows[images.frame(record)], _corners_and_score(record)
            label, origin = classes.find(record)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise OpenwaterError(
                f"Prediction {number} of {source} does not fit the {split.name} split: {cause}"
            ) from error
        if label != NO_CLASS:
            own.append([*row, label, origin])
    tables = [
        torch.tensor(sorted(own, key=lambda row: -row[4]), dtype=torch.float64).view(-1, 7) for own in rows
    ]
    if renames or split.labelled_as:
        tables = [table[_is_first_box(table[:, :4], table[:, 5], table[:, 6])] for table in tables]
    return [Detections(table[:, :4], table[:, 4], table[:, 5].long()) for table in tables]


def _is_first_box(boxes: Tensor, labels: Tensor, origins: Tensor) -> Tensor:
    """Of boxes from best to worst: an object that was found as two of the merged classes keeps one.

    The tool has already told apart the boxes of one class.
    """
    better, worse, _ = overlapping_pairs(boxes, boxes, SAME_OBJECT)
    is_repeat = (better < worse) & (labels[better] == labels[worse]) & (origins[better] != origins[worse])
    is_kept = [True] * len(boxes)
    for first, second in sorted(zip(better[is_repeat].tolist(), worse[is_repeat].tolist(), strict=True)):
        if is_kept[first]:
            is_kept[second] = False
    return torch.tensor(is_kept, dtype=torch.bool)


def _corners_and_score(record: Record) -> list[float]:
    box, score = record["bbox"], record["score"]
    with suppress(TypeError, ValueError, OverflowError):
        x, y, width, height = map(float, box)
        row = [x, y, x + width, y + height, float(score)]
        if isinstance(box, list) and math.isfinite(sum(row)) and width >= 0 and height >= 0:
            return row
    raise ValueError(
        f"its bbox is {box!r:.80} and its score {score!r:.20}. They must be finite numbers: "
        "[left, top, width, height] with no negative size, and a probability."
    )


def check_units(found: Sequence[Detections], split: Split, source: Path) -> None:
    """Stops at the usual slips of a conversion, which would be scored as a bad model."""
    boxes, scores, _ = map(torch.cat, zip(*found, strict=True))
    if not len(boxes):
        return
    if scores.min() < 0 or scores.max() > 1:
        slip = f"scores from {scores.min():g} to {scores.max():g}. Give probabilities, from 0 to 1"
    elif 0 < boxes.max() <= LARGEST_FRACTION:
        slip = "boxes that are fractions of the image. Give them in its pixels"
    elif (sizes(boxes) >= boxes[:, :2]).all() and _fits_as_corners(found, split):
        slip = "boxes that look like two corners. Give left, top, width and height"
    else:
        return
    raise OpenwaterError(f"{source} has {slip}.")


def _fits_as_corners(found: Sequence[Detections], split: Split) -> bool:
    """Whether far more objects are found if each width and height is read as the right and the bottom."""
    as_given = as_corners = 0
    for own, frame in zip(found, split.frames, strict=True):
        objects = torch.tensor(frame.boxes)[:, None]
        corners = torch.cat([own.boxes[:, :2], sizes(own.boxes)], 1)
        as_given += int((iou(objects, own.boxes) > 0.5).any(1).sum())
        as_corners += int((iou(objects, corners) > 0.5).any(1).sum())
    return as_corners > 2 * as_given + 2


def _as_key(value: object) -> str:
    """An id is the same as 7, "7" and, once it has been through an array, 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _category(record: Record) -> str:
    return str(record["category_name"]) if "category_name" in record else _as_key(record["category_id"])


class _ClassFinder:
    def __init__(self, split: Split, records: Sequence[Record], renames: Renames) -> None:
        self.split = split
        labelled = split.labelled_as or map(LabelledClass, split.classes, split.category_ids, count())
        self.by_id = {str(own.category_id): own for own in labelled}
        self.found: dict[tuple[str, bool], tuple[int, int]] = {}
        self.renamed: dict[str, str | None] = {}
        if renames and records:
            has_class = (one for one in records if "category_name" in one or "category_id" in one)
            given = list(dict.fromkeys(map(_category, has_class)))
            mapped = map_classes(given, renames)
            for old, target in zip(given, mapped.targets, strict=True):
                self.renamed[old] = None if target == NO_CLASS else mapped.names[target]

    def find(self, record: Record) -> tuple[int, int]:
        """Its class in the split or NO_CLASS, and a number for the class that the tool gave it."""
        key = _category(record), "category_name" in record
        if key not in self.found:
            self.found[key] = self._label(*key), len(self.found)
        return self.found[key]

    def _label(self, given: str, is_name: bool) -> int:
        if (name := self.renamed.get(given, given)) is None:
            return NO_CLASS
        if is_name or name != given:
            if (label := class_in_split(name, self.split)) is None:
                raise ValueError(
                    f"there is no class {name}. {suggest(name, self.split.classes)} "
                    f"'classes={{{given}:NAME}}' renames it, and 'classes={{{given}:null}}' drops it."
                )
            return label
        if given in self.by_id:
            return self.by_id[given].label
        if self.split.is_single_class:
            return 0
        known = ", ".join(f"{key} {own.name}" for key, own in self.by_id.items())
        raise ValueError(
            f"there is no category {given}, only {known}. Give each prediction a category_name, "
            f"or name every id of the tool, as in 'classes={{{given}:{self.split.classes[0]},…}}'."
        )


class _ImageFinder:
    def __init__(self, split: Split) -> None:
        self.by_id = {str(frame.id): index for index, frame in enumerate(split.frames)}
        self.by_name = {frame.name: index for index, frame in enumerate(split.frames)}
        self.flights: set[str] = set()
        self.by_stem: dict[str, list[tuple[int, list[str]]]] = {}
        for index, frame in enumerate(split.frames):
            stem, folders = _stem_and_folders(frame.name)
            self.by_stem.setdefault(stem, []).append((index, folders))
            self.flights.update(folders[:1])

    def frame(self, record: Record) -> int:
        if "file_name" not in record and _as_key(record["image_id"]) in self.by_id:
            return self.by_id[_as_key(record["image_id"])]
        given = record["file_name"] if "file_name" in record else record["image_id"]
        if not isinstance(given, str):
            raise ValueError(
                f"there is no image with id {given}. Is it the right split, without data.limit or "
                "data.val_fraction? If the tool numbered the images itself, give each prediction a file_name."
            )
        if given not in self.by_name:
            self.by_name[given] = self._closest(given)
        return self.by_name[given]

    def _closest(self, given: str) -> int:
        """Flights reuse file names, so the folders nearest the file decide among namesakes."""
        stem, folders = _stem_and_folders(given)
        depths = {index: shared_depth(folders, own) for index, own in self.by_stem.get(stem, [])}
        deepest = max([*depths.values(), int(not self.flights.isdisjoint(folders[:1]))])
        matches = [index for index, depth in depths.items() if depth == deepest]
        if len(matches) != 1:
            raise ValueError(f"{len(matches) or 'no'} images are called {given}.")
        return matches[0]


def _stem_and_folders(name: str) -> tuple[str, list[str]]:
    *folders, file = path_parts(name) or ("",)
    return image_stem(file), [fold_name(folder) for folder in reversed(folders)]


def write_submissions(folder: Path, split: Split, detections: Sequence[Detections], cap: int) -> None:
    """The best `cap` boxes of each image, with the data set's own ids, and again with every category 0."""
    visible = [Detections(*(values[area(found.boxes) > 0] for values in found)) for found in detections]
    best = [Detections(*(values[:cap] for values in found)) for found in visible]
    write_json(folder / SUBMISSION, to_records(split, best), indent=None)
    # Without classes, an object that was found as two of them would count as a false alarm too.
    merged = [nms.suppress(found.boxes, found.scores[:, None], 0, cap, SAME_OBJECT) for found in visible]
    one_class = replace(split, category_ids=(0,))
    write_json(folder / AGNOSTIC_SUBMISSION, to_records(one_class, merged), indent=None)
