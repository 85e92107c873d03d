"""Rejected close-ups as hard negatives, on sheets that `data.background` reads.

Training resizes every image to one long side. A close-up on its own would be enlarged many times, and teach
nothing about glint at the size at which it fooled the model. So close-ups are laid side by side, at their own
pixels, on sheets of their frame's size. The rest of the frame is not used, since nobody has looked at it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from openwater.data.images import GREY, encode_image, fitted_size, read_image
from openwater.files import write_file
from openwater.outputs import check_free, staged_output, write_result
from openwater.sightings.decisions import Decision
from openwater.sightings.flight import Box, Flight, Neighbour, Pictures, Sighting

SHEETS = "negatives-*.png"
LEAST_MARGIN = 8  # pixels around another sighting
LARGEST_SHEET = 8192  # a larger picture, such as an orthomosaic, is searched in pieces

Area = tuple[int, int, int, int]  # left, top, right and bottom, in the frame's pixels
Size = tuple[int, int]


class Negative(NamedTuple):
    number: int  # of the sighting
    pictures: Pictures
    area: Area

    @property
    def size(self) -> Size:
        return self.area[2] - self.area[0], self.area[3] - self.area[1]


Sheet = list[tuple[Negative, tuple[int, int]]]  # each with the place of its top left corner


def write_negatives(
    flight: Flight, folder: Path, decisions: dict[int, Decision], output: Path, request: str
) -> None:
    """Replaces what the same `request` wrote before, which may show what has since been confirmed."""
    earlier = list(output.glob(SHEETS))
    check_free(output, [file.name for file in earlier], request)
    negatives, left_out = _choose(flight, decisions)
    records: list[dict[str, Any]] = []
    with staged_output(output) as stage:
        for count, (size, sheet) in enumerate(_lay_out(negatives), 1):
            name = SHEETS.replace("*", f"{count:04}")
            write_file(stage / name, encode_image(_paint(size, sheet, folder), ".png"))
            records += [
                {"number": negative.number, "area": negative.area, "sheet": name, "corner": corner}
                for negative, corner in sheet
            ]
        records.sort(key=lambda record: record["number"])
        write_result(stage, {"request": request, "negatives": records, "left_out": left_out})
        for file in earlier:
            file.unlink()


def _choose(flight: Flight, decisions: dict[int, Decision]) -> tuple[list[Negative], list[dict[str, Any]]]:
    """The negatives, and why each other rejected sighting gives none."""
    rejected = {number for number, decision in decisions.items() if decision is Decision.REJECTED}
    negatives, left_out = [], []
    for sighting in (one for one in flight.sightings if one.number in rejected):
        others = [one for one in sighting.neighbours if one.number not in rejected]
        if reason := _why_unusable(sighting, others):
            left_out.append({"number": sighting.number, "reason": reason})
        else:
            assert sighting.pictures
            area = _clear_area(sighting.pictures.region, sighting.best.box, others)
            negatives.append(Negative(sighting.number, sighting.pictures, area))
    return negatives, left_out


def _why_unusable(sighting: Sighting, others: list[Neighbour]) -> str:
    if not sighting.pictures:
        return "It has no close-up."
    if sighting.pictures.is_annotated:
        return "Its close-up has marks drawn in. Run `openwater sightings` again with source=FOOTAGE."
    for other in others:
        if _overlap(_surroundings(other), sighting.best.box):
            return f"It lies too near #{other.number}, which is not rejected."
    return ""


def _surroundings(other: Neighbour) -> Area:
    """Limbs and wakes reach past a box, and one that was carried over from another frame may be off."""
    left, top, right, bottom = other.box
    margin = max(right - left, bottom - top, 2 * LEAST_MARGIN) * (0.5 if other.is_detected else 1)
    return (
        math.floor(left - margin),
        math.floor(top - margin),
        math.ceil(right + margin),
        math.ceil(bottom + margin),
    )


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _clear_area(area: Area, box: Box, others: list[Neighbour]) -> Area:
    """What is left around `box` once each other sighting is cut off, on the side that loses least."""
    for obstacle in map(_surroundings, others):
        if _overlap(obstacle, area):
            left, top, right, bottom = area
            cuts = [
                (obstacle[2] <= box[0], (obstacle[2], top, right, bottom)),
                (obstacle[3] <= box[1], (left, obstacle[3], right, bottom)),
                (obstacle[0] >= box[2], (left, top, obstacle[0], bottom)),
                (obstacle[1] >= box[3], (left, top, right, obstacle[1])),
            ]
            area = max((cut for keeps_box, cut in cuts if keeps_box), key=_pixels)
    return area


def _pixels(area: Area) -> int:
    return (area[2] - area[0]) * (area[3] - area[1])


def _lay_out(negatives: list[Negative]) -> Iterator[tuple[Size, Sheet]]:
    """In rows, the tallest first."""
    by_size = defaultdict(list)
    for negative in sorted(negatives, key=lambda one: -one.size[1]):
        by_size[_sheet_size(negative)].append(negative)
    for size, group in by_size.items():
        sheet: Sheet = []
        left = top = bottom = 0
        for negative in group:
            width, height = negative.size
            if left + width > size[0]:
                left, top = 0, bottom
            if top + height > size[1]:
                yield size, sheet
                sheet, left, top, bottom = [], 0, 0, 0
            sheet.append((negative, (left, top)))
            left, bottom = left + width, max(bottom, top + height)
        yield size, sheet


def _sheet_size(negative: Negative) -> Size:
    frame = negative.pictures.frame_size
    width, height = fitted_size(*frame, min(max(frame), LARGEST_SHEET))
    return max(width, negative.size[0]), max(height, negative.size[1])


def _paint(size: Size, sheet: Sheet, folder: Path) -> np.ndarray:
    canvas = np.full((size[1], size[0], 3), GREY, np.uint8)  # as training pads its images
    for negative, (left, top) in sheet:
        (width, height), region = negative.size, negative.pictures.region
        x, y = negative.area[0] - region[0], negative.area[1] - region[1]
        close_up = read_image(folder / negative.pictures.close_up)
        canvas[top : top + height, left : left + width] = close_up[y : y + height, x : x + width]
    return canvas
