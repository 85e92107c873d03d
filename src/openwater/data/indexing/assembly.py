"""From what the readers found to splits of frames that share one list of classes."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from openwater.data.formats.records import UNKNOWN_ID, Box, Part, Record, Row, check_box_count
from openwater.data.formats.tree import counting_key, fold_name
from openwater.data.images import Header, read_header
from openwater.data.index import NO_CLASS, Dataset, Frame, Repair, Split
from openwater.data.indexing.repairs import check_scale, repaired_rows
from openwater.errors import OpenwaterError

SPLITS = ("train", "val", "test")
IGNORED_NAME = re.compile(r"_*(ignored?|do[ _-]?n[o'’]?t[ _-]?care)([ _-]?(regions?|areas?))?_*")


def assemble(name: str, parts: list[Part], drawn_on: str | None, notes: list[str]) -> Dataset:
    by_split = defaultdict(list)
    for part in parts:
        by_split[part.split or "train"].append(part)
    if any(part.split for part in parts) and (loose := [part for part in parts if part.split is None]):
        first = loose[0].records[0]
        notes.append(f"Labels that name no split, such as {first.label_file or first.path}, are in train.")
    classes, indices = _match_classes([part for split in SPLITS for part in by_split[split]], notes)

    splits = {}
    repairs: list[Repair] = []
    for split in (split for split in SPLITS if by_split[split]):
        records = [record for part in by_split[split] for record in part.records]
        _check_labelled_once(records, split)
        records = [_in_pixels(record, drawn_on) for record in records]
        check_scale(records)
        frames = arrange_frames([_frame(record, indices, repairs) for record in records])
        stated = [record.id for record in records if record.id is not None]
        if stated and sorted(stated) != sorted(frame.id for frame in frames):
            notes.append(f"The image ids of {split} repeat or are not numbers, so they were numbered anew.")
        labelled = split != "test" or any(len(frame.boxes) for frame in frames)
        ids = _category_ids(by_split[split], indices, len(classes))
        splits[split] = Split(split, frames, classes, ids, labelled)
    _check_has_boxes(splits, repairs)
    return Dataset(name, classes, splits, notes=notes, repairs=repairs)


def _check_has_boxes(splits: dict[str, Split], repairs: list[Repair]) -> None:
    """Only a val or a test split that says so itself may be all empty sea."""
    empty = {name: split for name, split in splits.items() if not any(len(f.boxes) for f in split.frames)}
    for name, split in empty.items():
        images = {(frame.label_file, frame.path.name) for frame in split.frames}
        if lost := next((repair for repair in repairs if (repair.file, repair.image) in images), None):
            raise OpenwaterError(
                f"No box of {name} can be used, starting with {lost.file}, {lost.place} ({lost.action})."
            )
    if "train" in empty and len(empty) == len(splits):
        file = next(frame.label_file for frame in empty["train"].frames if frame.label_file)
        raise OpenwaterError(
            f"The labels, starting with {file}, hold no box. Export them again or, to count false alarms "
            "on empty sea, put them in a folder named val."
        )


def arrange_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Frames in the order that people count their names, named from their common folder, with unique ids."""
    if not frames:
        return []
    top = Path(os.path.commonpath({frame.path.parent for frame in frames}))
    named = [("/".join(frame.path.parts[len(top.parts) :]), frame) for frame in frames]
    named.sort(key=lambda pair: counting_key(pair[0]))
    ids = [frame.id for _, frame in named]
    if set(ids) == {UNKNOWN_ID}:  # a benchmark's test images are named after their ids
        ids = [int(f.path.stem) if re.fullmatch(r"\d{1,15}", f.path.stem) else UNKNOWN_ID for _, f in named]
    if UNKNOWN_ID in ids or len(set(ids)) < len(ids):
        ids = list(range(1, len(ids) + 1))
    return [replace(frame, name=name, id=id_) for (name, frame), id_ in zip(named, ids, strict=True)]


def _match_classes(parts: list[Part], notes: list[str]) -> tuple[tuple[str, ...], dict[str | None, int]]:
    """The classes, and the index of each way that the files spell them."""
    classes: list[str] = []
    by_key: dict[str, int] = {}
    indices: dict[str | None, int] = {None: NO_CLASS}
    for name in dict.fromkeys(name for part in parts for name in part.categories):
        plain = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name).split())
        if not (key := fold_name(plain)):
            part = next(part for part in parts if name in part.categories)
            raise OpenwaterError(f"{part.records[0].label_file}: class {part.categories[name]} has no name.")
        if IGNORED_NAME.fullmatch(key):
            by_key[key] = NO_CLASS
        elif key in by_key:
            notes.append(f"'{name}' and '{classes[by_key[key]]}' are taken to be one class.")
        else:
            by_key[key] = len(classes)
            classes.append(plain)
        indices[name] = by_key[key]
    if not classes:
        raise OpenwaterError(f"The labels, starting with {parts[0].records[0].label_file}, name no class.")
    return tuple(classes), indices


def _category_ids(parts: list[Part], indices: dict[str | None, int], classes: int) -> tuple[int, ...]:
    """The split's own ids. A class that it lacks gets one that it does not use."""
    own: dict[int, int] = {}
    for part in parts:
        for name, number in part.categories.items():
            if number not in own.values():
                own.setdefault(indices[name], number)
    spare = count(max(own.values(), default=0) + 1)
    return tuple(own[index] if index in own else next(spare) for index in range(classes))


def _check_labelled_once(records: list[Record], split: str) -> None:
    first: dict[Path, Record] = {}
    for record in records:
        if (other := first.setdefault(record.path, record)) is record:
            continue
        if other.label_file == record.label_file:
            raise OpenwaterError(
                f"{record.label_file} lists the image {record.path} twice, as {other.id} and {record.id}. "
                "Remove one entry or, if they are two images, add the one that is missing."
            )
        raise OpenwaterError(
            f"{other.label_file} and {record.label_file} both label the {split} image {record.path}. "
            "Choose the files or folders to read with data.labels=PATH or data.labels=[TRAIN,VAL]."
        )


def _in_pixels(record: Record, drawn_on: str | None) -> Record:
    """The record with a size, and with its boxes in pixels of the upright image."""
    check_box_count(len(record.rows), record.label_file, record.path.name)
    if record.size and not drawn_on:
        return record
    if not record.path.is_file():
        raise OpenwaterError(
            f"The image {record.path} is missing, so {record.label_file} has no size to go by."
        )
    header = read_header(record.path)
    rows = record.rows
    turned = drawn_on == "stored" and header.orientation != 1
    if record.normalised:
        sides = (header.height, header.width) if turned and header.orientation > 4 else header[:2]
        rows = [row._replace(box=_scaled(row.box, *sides)) for row in rows]
    if turned:
        rows = [row._replace(box=_upright(row.box, header)) for row in rows]
    return replace(record, rows=rows, size=(header.width, header.height), normalised=False)


def _scaled(box: Box, width: int, height: int) -> Box:
    return _pixel(box[0], width), _pixel(box[1], height), _pixel(box[2], width), _pixel(box[3], height)


def _pixel(fraction: float, side: int) -> float:
    """Fractions are written with six digits, so a value that close to a whole pixel was one."""
    whole = round(fraction * side)
    return whole if abs(fraction - whole / side) < 1e-6 else fraction * side


def _upright(box: Box, header: Header) -> Box:
    """Each EXIF orientation is a transposition or not, and then a flip or not along each axis."""
    left, top, right, bottom = box
    if header.orientation > 4:
        left, top, right, bottom = top, left, bottom, right
    if header.orientation in (2, 3, 6, 7):
        left, right = header.width - right, header.width - left
    if header.orientation in (3, 4, 7, 8):
        top, bottom = header.height - bottom, header.height - top
    return left, top, right, bottom


def _frame(record: Record, indices: dict[str | None, int], repairs: list[Repair]) -> Frame:
    assert record.size
    rows = repaired_rows(record, *record.size, repairs)
    return Frame(
        id=UNKNOWN_ID if record.id is None else record.id,
        name=record.path.name,
        path=record.path,
        width=record.size[0],
        height=record.size[1],
        boxes=np.array([row.box for row in rows], np.float64).reshape(-1, 4),
        labels=np.array([indices[row.name] for row in rows], np.int64),
        ignored=np.array([row.ignored or indices[row.name] == NO_CLASS for row in rows], bool),
        clip=record.clip,
        altitude=record.altitude,
        pitch=record.pitch,
        label_file=record.label_file,
        stated_areas=_stated_areas(rows),
    )


def _stated_areas(rows: list[Row]) -> np.ndarray | None:
    own = [(right - left) * (bottom - top) for left, top, right, bottom in (row.box for row in rows)]
    stated = [row.area or area for row, area in zip(rows, own, strict=True)]
    return None if stated == own else np.array(stated, np.float64)


def with_background(split: Split, images: list[Path]) -> Split:
    """The split with unlabelled frames added. They take ids after its own, which stay as they are."""
    ids = count(max(frame.id for frame in split.frames) + 1)
    empty = arrange_frames([_frame(_in_pixels(Record(image), None), {}, []) for image in images])
    added = [replace(frame, id=next(ids), name=f"background/{frame.name}") for frame in empty]
    return replace(split, frames=[*split.frames, *added])
