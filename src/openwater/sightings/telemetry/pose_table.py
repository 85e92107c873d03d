"""A CSV of time and pose, for any drone."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from openwater.data.formats.records import parse_numbers
from openwater.errors import OpenwaterError
from openwater.inference.sources import PICTURE_SUFFIXES
from openwater.sightings.positions import NoPosition, Pose, impossible_value
from openwater.sightings.telemetry.readings import (
    Log,
    Reading,
    TelemetryFile,
    checked,
    clock_seconds,
    read_log_text,
    rounded_to,
    unflipped,
)

DEGREES = {"": 1, "°": 1, "deg": 1, "degree": 1, "degrees": 1} | dict.fromkeys(("rad", "radians"), 180 / math.pi)
METRES = dict.fromkeys(("", "m", "meter", "meters", "metre", "metres"), 1.0) | {"ft": 0.3048, "feet": 0.3048}
SECONDS = dict.fromkeys(("", "s", "sec", "seconds"), 1.0)
PLAIN = {"": 1.0}
# Each value's other headings, and the factor of each unit that a heading may name.
COLUMNS: dict[str, tuple[str, dict[str, float]]] = {
    "file_name": ("file filename image photo video", PLAIN),
    "seconds": ("", SECONDS),
    "frame": ("", PLAIN),
    "time": ("timestamp datetime date_time", SECONDS | {"utc": 1}),
    "latitude": ("lat", DEGREES),
    "longitude": ("lon lng long", DEGREES),
    "height": ("height_above_takeoff height_above_take_off relative_altitude rel_alt", METRES),
    "height_above_water": ("", METRES),
    "altitude": ("alt", METRES),
    "yaw": ("heading gimbal_yaw gimbal_heading camera_yaw", DEGREES),
    "pitch": ("gimbal_pitch camera_pitch", DEGREES),
    "roll": ("gimbal_roll camera_roll", DEGREES),
    "field_of_view": ("hfov", DEGREES),
}
MEANINGS = {heading: name for name, (others, _) in COLUMNS.items() for heading in (name, *others.split())}
CAMERA_PREFIXES = ("gimbal_", "camera_")
BLANKS = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none"))
HEADER_WITHIN = 20  # lines
LONGEST_USUAL_INTERVAL = 10  # seconds
FIRST_UNIX_TIME = 1e9  # in 2001


class Column(NamedTuple):
    position: int
    heading: str
    unit: str


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Table:
    file: Path
    columns: dict[str, Column]
    rows: list[Row]

    def text(self, row: Row, name: str) -> str:
        text = row.cells[self.columns[name].position].strip() if name in self.columns else ""
        return "" if text.lower() in BLANKS else text

    def number(self, row: Row, name: str) -> float | None:
        if not (text := self.text(row, name)):
            return None
        column = self.columns[name]
        place = f"line {row.line}, column {column.heading}"
        return parse_numbers([text.replace("−", "-")], self.file, place)[0] * COLUMNS[name][1][column.unit]


class Timing(NamedTuple):
    seconds: float | None  # into a video
    frame: float | None
    clock: datetime | None


Entry = tuple[Row, Timing, Reading | NoPosition]


def read_pose_table(file: Path) -> TelemetryFile:
    table = _read_table(file)
    timings = [_timing(table, row) for row in table.rows]
    zones = {timing.clock.tzinfo is not None for timing in timings if timing.clock}
    if len(zones) > 1:
        raise OpenwaterError(f"{file}: some times have a zone and some do not. Write them all alike.")
    by_name: dict[str, list[Entry]] = defaultdict(list)
    for entry in zip(table.rows, timings, _readings(table, timings), strict=True):
        by_name[table.text(entry[0], "file_name")].append(entry)
    found = TelemetryFile(clock_has_zone=any(zones))
    for name, entries in by_name.items():
        if Path(name).suffix.lower() in PICTURE_SUFFIXES or (name and len(entries) == 1 and "." not in name):
            if other := next((row for row, _, reading in entries if reading != entries[0][2]), None):
                raise OpenwaterError(f"{file}, line {other.line}: {name} already has another pose.")
            found.photos[name] = entries[0][2]
            continue
        if log := _log(file, entries, "seconds") or _log(file, entries, "frame"):
            found.videos[name] = log
        elif name:
            raise OpenwaterError(f"{file}: the rows of the video {name} need a column `seconds` or `frame`.")
        if not name:
            found.clock = _log(file, entries, "clock")
    if not (found.photos or found.videos or found.clock):
        raise OpenwaterError(f"{file} needs a column `seconds`, `frame`, `time` or `file_name`, with values.")
    return found


def _read_table(file: Path) -> Table:
    text = read_log_text(file)
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            header = next((cells for cells in islice(reader, HEADER_WITHIN) if _is_header(cells)), None)
            if header:
                break
        else:
            raise OpenwaterError(f"{file} has no header row with the columns `latitude` and `longitude`.")
        rows = [Row(reader.line_num, cells) for cells in reader if cells != header and _has_data(cells)]
    except csv.Error as error:
        raise OpenwaterError(f"{file} is not a CSV file: {error}.") from error
    if not rows:
        raise OpenwaterError(f"{file} has no rows below its header.")
    columns = _columns(file, header)
    least = max(column.position for column in columns.values()) + 1
    for line, cells in rows:
        if len(cells) < least or "".join(cells[len(header) :]).strip():
            raise OpenwaterError(f"{file}, line {line}: it has {len(cells)} values for {len(header)} columns.")
    return Table(file, columns, rows)


def _has_data(cells: list[str]) -> bool:
    text = "".join(cells).strip()
    return bool(text) and not text.startswith("#")


def _split_heading(heading: str) -> tuple[str, str]:
    """`Gimbal pitch (deg)` and `gimbal_pitch_deg` both give the name and then the unit."""
    name, _, unit = heading.lower().replace("[", "(").partition("(")
    name = "_".join(re.findall(r"[a-z0-9]+", name))
    if not unit and name not in MEANINGS and name.rpartition("_")[2] in DEGREES | METRES | SECONDS | {"utc": 1}:
        name, _, unit = name.rpartition("_")
    return name, unit.strip(" )]")


def _is_header(cells: list[str]) -> bool:
    return {"latitude", "longitude"} <= {MEANINGS.get(_split_heading(cell)[0]) for cell in cells}


def _columns(file: Path, header: list[str]) -> dict[str, Column]:
    headings = [_split_heading(cell) for cell in header]
    has_camera_angles = any(name.startswith(CAMERA_PREFIXES) for name, _ in headings if name in MEANINGS)
    columns: dict[str, Column] = {}
    for position, (name, unit) in enumerate(headings):
        meaning, heading = MEANINGS.get(name), header[position].strip()
        is_aircrafts = has_camera_angles and name in ("yaw", "heading", "pitch", "roll")
        if meaning is None or is_aircrafts:
            continue
        if meaning in columns:
            raise OpenwaterError(f"{file}: `{columns[meaning].heading}` and `{heading}` mean the same. Keep one.")
        if unit not in COLUMNS[meaning][1]:
            raise OpenwaterError(f"{file}: the unit of `{heading}` is not one of seconds, metres, feet or degrees.")
        columns[meaning] = Column(position, heading, unit)
    if "altitude" in columns and not columns.keys() & {"height", "height_above_water"} and "pitch" in columns:
        raise OpenwaterError(
            f"{file}: `{columns['altitude'].heading}` does not say what it is measured from. Name it `height` if "
            "that is the take-off point, or `height_above_water`."
        )
    return columns


def _timing(table: Table, row: Row) -> Timing:
    seconds, frame, clock = table.number(row, "seconds"), table.number(row, "frame"), None
    text = table.text(row, "time")
    if duration := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)", text):
        hours, minutes, rest = (float(part.replace(",", ".")) for part in duration.groups())
        elapsed: float | None = 3600 * hours + 60 * minutes + rest
    elif re.fullmatch(r"[-+]?[\d.,]*(e[-+]?\d+)?", text, re.IGNORECASE):
        elapsed = table.number(row, "time")
    else:
        elapsed, clock = None, _clock(table, row, text)
    if elapsed is not None and elapsed >= FIRST_UNIX_TIME:
        elapsed, clock = None, _clock(table, row, elapsed)
    return Timing(elapsed if seconds is None else seconds, frame, clock)


def _clock(table: Table, row: Row, value: str | float) -> datetime:
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, float):
            return datetime.fromtimestamp(value, UTC)
        time = datetime.fromisoformat(re.sub(r"^(\d{4})[/:](\d\d)[/:]", r"\1-\2-", value).replace(" UTC", "Z"))
        return time.replace(tzinfo=UTC) if table.columns["time"].unit == "utc" and not time.tzinfo else time
    raise OpenwaterError(
        f"{table.file}, line {row.line}: {table.text(row, 'time')!r:.60} is neither seconds nor a time such as "
        "2026-07-01T14:30:05.2+02:00."
    )


def _readings(table: Table, timings: Sequence[Timing]) -> Iterator[Reading | NoPosition]:
    file_name, is_above_water = table.file.name, "height_above_water" in table.columns
    names = ("latitude", "longitude", "height_above_water" if is_above_water else "height", "yaw", "pitch", "roll")
    rows = [[table.number(row, name) for name in (*names, "field_of_view")] for row in table.rows]
    pitches = [values[4] for values in rows if values[4] is not None]
    is_mostly_skywards = bool(pitches) and median(pitches) >= 0  # as under another convention
    texts = (table.text(row, name) for row in table.rows for name in ("latitude", "longitude"))
    decimals = max(len(text.replace(",", ".").partition(".")[2]) for text in texts)
    for row, timing, (latitude, longitude, height, yaw, pitch, roll, view) in zip(table.rows, timings, rows, strict=True):
        origin = f"{file_name}, line {row.line},"
        if latitude is None or longitude is None:
            yield NoPosition(f"{origin} has no position.")
        elif is_mostly_skywards:
            yield NoPosition(
                f"The pitch in {file_name} is mostly at or above the horizon. Level is 0, and straight down is -90."
            )
        else:
            if roll is None and "roll" in table.columns and any(table.text(one, "roll") for one in table.rows[:100]):
                pitch = None  # a camera that rolls has not stopped doing so
            pose = Pose(latitude, longitude, height, yaw, pitch, roll or 0, view, timing.clock)
            pose = pose if impossible_value(pose) else unflipped(rounded_to(pose, decimals))
            yield checked(Reading(pose, is_above_water), origin)


def _log(file: Path, entries: list[Entry], axis: str) -> Log | None:
    """`axis` is a field of `Timing`."""
    by_time: dict[float, Reading | NoPosition] = {}
    for row, timing, reading in entries:
        if (value := getattr(timing, axis)) is None:
            continue
        time = clock_seconds(value) if axis == "clock" else value
        if by_time.setdefault(time, reading) != reading:
            if axis == "clock" and (timing.seconds is not None or timing.frame is not None):
                return None  # a clock in whole seconds, which only dates the rows
            by_time[time] = NoPosition(f"{file.name}, line {row.line}, gives a second pose for one time.")
    times = sorted(by_time)
    if axis == "seconds" and len(times) > 1:
        usual = median(later - earlier for earlier, later in pairwise(times))
        if usual > LONGEST_USUAL_INTERVAL:
            raise OpenwaterError(f"{file}: its rows are {usual:,g} s apart, which is too far. Are they milliseconds?")
    return Log(file.name, times, [by_time[time] for time in times].__getitem__, axis == "frame") if times else None
