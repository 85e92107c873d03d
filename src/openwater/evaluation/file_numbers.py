"""Telling a data set's image ids from the numbers in its file names, which some tools write as ids."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from openwater.boxes import iou
from openwater.data.index import Frame, Split
from openwater.errors import OpenwaterError

log = logging.getLogger(__name__)

ADVICE = "Give each prediction a file_name."


def names_by_file_number(boxes: Mapping[int, Tensor], split: Split, source: Path) -> dict[int, str]:
    """The image that each id stands for, or nothing if the ids are the data set's own.

    `boxes` has the predictions of each id. Where both readings are possible, the labels decide.
    """
    numbered = defaultdict(list)
    for frame in split.frames:
        if (number := _file_number(frame)) is not None:
            numbered[number].append(frame)
    if not boxes.keys() <= numbered.keys():
        return {}
    disputed = [number for number in boxes if [frame.id for frame in numbered[number]] != [number]]
    if not disputed:
        return {}

    could_be_ids = boxes.keys() <= {frame.id for frame in split.frames}
    frames = [frame for frame in split.frames if _file_number(frame) != frame.id]
    as_ids = sum(_fit(frame, boxes, frame.id) for frame in frames)
    as_numbers = sum(_fit(frame, boxes, _file_number(frame)) for frame in frames)
    doubt = f"The image ids of {source} could be the data set's own or the numbers in its file names"
    if as_ids >= as_numbers and (could_be_ids or split.labelled):
        if could_be_ids and as_ids == as_numbers:
            log.warning(f"{doubt}, which differ. They are taken as the data set's. {ADVICE}")
        return {}
    if could_be_ids and as_numbers <= 2 * as_ids + 2:
        raise OpenwaterError(f"{doubt}. The numbers fit the labels better, but not beyond doubt. {ADVICE}")
    if shared := [numbered[number] for number in boxes if len(numbered[number]) > 1]:
        raise OpenwaterError(
            f"The image ids of {source} are the numbers in the file names, and {shared[0][0].name} and "
            f"{shared[0][1].name} have the same. {ADVICE}"
        )
    log.warning(
        f"The image ids of {source} are the numbers in the file names, not the data set's ids, and are "
        f"matched so: {disputed[0]} is {numbered[disputed[0]][0].name}."
    )
    return {number: numbered[number][0].name for number in boxes}


def _file_number(frame: Frame) -> int | None:
    return int(frame.path.stem) if frame.path.stem.isdecimal() else None


def _fit(frame: Frame, boxes: Mapping[int, Tensor], number: int | None) -> float:
    """The objects that this id's boxes find, weighted by IoU, since a video's next frame nearly fits too."""
    if number is None or not len(boxes.get(number, ())):
        return 0
    best = iou(torch.tensor(frame.boxes)[:, None], boxes[number]).amax(1)
    return float(best[best > 0.5].sum())
