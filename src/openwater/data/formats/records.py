"""What every reader returns: labels as the files state them, before any repair."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from openwater.errors import OpenwaterError

MAX_BOXES_PER_IMAGE = 100_000
MAX_IMAGE_LABEL_BYTES = 64 * 2**20
MAX_COCO_BYTES = 2**30
UNKNOWN_ID = -1

Box = tuple[float, float, float, float]


class Row(NamedTuple):
    place: str  # where its file has it, such as "line 3"
    name: str | None  # None for a region that is ignored for every class
    box: Box  # left, top, right, bottom
    ignored: bool = False
    area: float | None = None  # if its file states one


@dataclass(slots=True)
class Record:
    """One image and its rows."""

    path: Path
    label_file: Path | None = None
    rows: list[Row] = field(default_factory=list)
    size: tuple[int, int] | None = None  # None leaves it to the image's header
    normalised: bool = False  # boxes are fractions of the size
    id: int | None = None  # None if the format has no ids, and UNKNOWN_ID if this one is no number
    clip: str | None = None
    altitude: float | None = None
    pitch: float | None = None


@dataclass
class Part:
    """Images of one split that number their classes alike."""

    split: str | None  # None if the files do not say
    records: list[Record]
    categories: dict[str, int]  # each class, in order, with its id


def read_limited(file: Path, limit: int = MAX_IMAGE_LABEL_BYTES) -> bytes:
    try:
        if (size := file.stat().st_size) > limit:
            raise OpenwaterError(
                f"{file} has {size / 2**20:,.0f} MiB, and the limit for such a file is "
                f"{limit // 2**20:,} MiB. Divide it, or move it away if it holds no labels."
            )
        return file.read_bytes()
    except OSError as error:
        raise OpenwaterError(f"Cannot read {file}: {error.strerror or error}.") from error


def read_json(file: Path) -> Any:
    try:
        return json.loads(read_limited(file, MAX_COCO_BYTES))
    except json.JSONDecodeError as error:
        raise OpenwaterError(
            f"{file}, line {error.lineno}, column {error.colno}: the JSON is cut off or damaged "
            f"({error.msg}). Export or download it again."
        ) from error
    except (ValueError, RecursionError) as error:
        raise OpenwaterError(f"{file} is not JSON in UTF-8: {error}.") from error


def read_text(file: Path, limit: int = MAX_IMAGE_LABEL_BYTES) -> str:
    try:
        return read_limited(file, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OpenwaterError(f"{file}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error


def read_lines(file: Path) -> list[tuple[str, str]]:
    """The place and text of each line that is not blank."""
    lines = enumerate(read_text(file).splitlines(), 1)
    return [(f"line {number}", text) for number, line in lines if (text := line.strip())]


def check_box_count(count: int, file: Path | None, image: str = "its image") -> None:
    if count > MAX_BOXES_PER_IMAGE:
        raise OpenwaterError(
            f"{file} has {count:,} boxes for {image}, and the limit is {MAX_BOXES_PER_IMAGE:,}. "
            "Cut the image into tiles."
        )


def parse_numbers(values: Sequence[Any], file: Path, place: str) -> list[float]:
    """Finite numbers, whether written as numbers or as text with a decimal point or comma."""
    try:  # nearly every row is plain
        parsed = list(map(float, values))
        if math.isfinite(sum(parsed)):
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    parsed = []
    for value in values:
        try:
            number = float(value.replace(",", ".") if isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise OpenwaterError(f"{file}, {place}: expected a number, but found {value!r:.60}.")
        parsed.append(number)
    return parsed


def flagged_row(place: str, name: str, box: Box, flags: Mapping[str, Any]) -> Row:
    """A crowd or a difficult object is ignored for its own class; the other flags for every class."""
    get = flags.get
    if not (get("ignore") or get("uncertain") or get("logo") or get("iscrowd") or get("difficult")):
        return Row(place, name, box)
    if any(map(_is_set, map(get, ("ignore", "uncertain", "logo")))):
        return Row(place, None, box, True)
    return Row(place, name, box, _is_set(get("iscrowd")) or _is_set(get("difficult")))


def _is_set(flag: Any) -> bool:
    return bool(flag) and str(flag).strip().lower() not in ("", "0", "0.0", "false", "no", "unspecified")


def enclosing_box(points: Sequence[float]) -> Box:
    """The box around x, y, x, y, …"""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def turned_box(x: float, y: float, width: float, height: float, radians: float) -> Box:
    """The box around a rectangle that is turned about its centre, (x, y), in either direction."""
    cosine, sine = abs(math.cos(radians)), abs(math.sin(radians))
    across, down = (width * cosine + height * sine) / 2, (width * sine + height * cosine) / 2
    return round(x - across, 6), round(y - down, 6), round(x + across, 6), round(y + down, 6)


def with_rotation(box: Box, degrees: Any, file: Path, place: str) -> Box:
    """CVAT writes a rotated box as it was before turning, and its `rotation` beside it."""
    if not degrees or not (angle := parse_numbers([degrees], file, f"{place}, rotation")[0] % 180):
        return box
    left, top, right, bottom = box
    width, height = abs(right - left), abs(bottom - top)
    return turned_box((left + right) / 2, (top + bottom) / 2, width, height, math.radians(angle))


def stated_size(width: Any, height: Any, file: Path, place: str) -> tuple[int, int] | None:
    """None for a size that is absent or 0×0, as labelling tools write when they did not look."""
    across, down = (round(side) for side in parse_numbers([width or 0, height or 0], file, place))
    return (across, down) if across > 0 and down > 0 else None


def number_classes(names: Sequence[str]) -> dict[str, int]:
    """Ids from 1, as COCO counts, for a format that has none."""
    return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
