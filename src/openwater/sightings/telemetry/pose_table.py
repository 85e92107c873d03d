"""A CSV of time and pose, for any drone."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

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

DEGREES = dict.fromkeys(("", "°", "deg", "degrees"), 1.0) | dict.fromkeys(("rad", "radians"), 180 / math.pi)
METRES = dict.fromkeys(("", "m", "meter", "meters", "metres"), 1.0) | {"ft": 0.3048, "feet": 0.3048}
SECONDS = dict.fromkeys(("", "s", "sec", "seconds", "utc"), 1.0)
PLAIN = {"": 1.0}
UNITS = DEGREES | METRES | SECONDS
# Each value's other headings, and the factor of each unit that its heading may name.
COLUMNS = {
    "file_name": ("file filename image photo video", PLAIN),
    "seconds": ("", SECONDS),
    "frame": ("", PLAIN),
    "time": ("timestamp datetime date_time", SECONDS),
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
BLANKS = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none"))
HEADER_WITHIN = 20  # lines
LONGEST_USUAL_INTERVAL = 10  # seconds
FIRST_UNIX_TIME = 1e9  # in 2001
# A spreadsheet's serial dates count days. These are the years 2000 to 2099, and five decimals are 0.9 s.
SERIAL_EPOCH, FIRST_SERIAL, LAST_SERIAL, SERIAL_DECIMALS = datetime(1899, 12, 30), 36_526, 73_051, 5


class Column(NamedTuple):
    position: int
    heading: str
    unit: str


class Values(NamedTuple):
    latitude: float | None
    longitude: float | None
    height: float | None
    height_above_water: float | None
    yaw: float | None
    pitch: float | None
    roll: float | None
    field_of_view: float | None


class Row(NamedTuple):
    line: int
    file_name: str
    seconds: float | None  # into a video
    frame: float | None
    clock: datetime | None
    values: Values
    decimals: int  # of its coordinates


@dataclass
class Cells:
    """One line, by the meaning of its columns."""

    file: Path
    line: int
    columns: dict[str, Column]
    texts: list[str]

    def text(self, name: str) -> str:
        text = self.texts[self.columns[name].position].strip() if name in self.columns else ""
        return "" if text.lower() in BLANKS else text

    def number(self, name: str) -> float | None:
        if not (text := self.text(name)):
            return None
        _, heading, unit = self.columns[name]
        [number] = parse_numbers([text.replace("−", "-")], self.file, f"line {self.line}, column {heading}")
        return number * COLUMNS[name][1][unit]


def read_pose_table(file: Path) -> TelemetryFile:
    rows = _read_rows(file)
    zones = {row.clock.tzinfo is not None for row in rows if row.clock}
    if len(zones) > 1:
        raise OpenwaterError(f"{file}: some times have a zone and some do not. Write them all alike.")
    reading_of = _reader(file, rows)
    by_name = defaultdict(list)
    for row in rows:
        by_name[row.file_name].append(row)
    found = TelemetryFile(clock_has_zone=any(zones))
    for name, own in by_name.items():
        if Path(name).suffix.lower() in PICTURE_SUFFIXES or (name and len(own) == 1 and "." not in name):
            if other := next((row for row in own if row.values != own[0].values), None):
                raise OpenwaterError(f"{file}, line {other.line}: {name} already has another pose.")
            found.photos[name] = reading_of(own[0])
        elif log := _log(file, own, "seconds", reading_of) or _log(file, own, "frame", reading_of):
            found.videos[name] = log
        elif name:
            raise OpenwaterError(f"{file}: the rows of the video {name} need a column `seconds` or `frame`.")
    if list(by_name) == [""]:
        try:
            found.clock = _log(file, rows, "clock", reading_of)
        except OpenwaterError:
            if not found.videos:  # beside `seconds`, a clock in whole seconds is enough to date the rows
                raise
    if not (found.photos or found.videos or found.clock):
        raise OpenwaterError(f"{file} needs a column `seconds`, `frame`, `time` or `file_name`, with values.")
    return found


def _read_rows(file: Path) -> list[Row]:
    text = read_log_text(file)
    lines = []
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            if header := next((texts for texts in islice(reader, HEADER_WITHIN) if _is_header(texts)), None):
                break
        else:
            raise OpenwaterError(f"{file} has no header row with the columns `latitude` and `longitude`.")
        columns = _columns(file, header)
        least = max(column.position for column in columns.values()) + 1
        for texts in reader:
            if texts == header or "".join(texts).strip()[:1] in ("", "#"):
                continue
            if len(texts) < least or "".join(texts[len(header) :]).strip():
                count = f"{len(texts)} values for {len(header)} columns"
                raise OpenwaterError(f"{file}, line {reader.line_num}: it has {count}.")
            lines.append(Cells(file, reader.line_num, columns, texts))
    except csv.Error as error:
        raise OpenwaterError(f"{file} is not a CSV file: {error}.") from error
    if not lines:
        raise OpenwaterError(f"{file} has no rows below its header.")
    times = [_time(cells) for cells in lines]
    if _are_serial_dates(file, [time for time in times if isinstance(time, float)]):
        zone = UTC if columns["time"].unit == "utc" else None
        epoch = SERIAL_EPOCH.replace(tzinfo=zone)
        times = [
            epoch + timedelta(seconds=round(time * 86_400, 3)) if isinstance(time, float) else time
            for time in times
        ]
    return list(map(_row, lines, times))


def _split_heading(heading: str) -> tuple[str, str]:
    """`Gimbal pitch (deg)` and `gimbal_pitch_deg` both give the name and then the unit."""
    name, _, unit = heading.lower().replace("[", "(").partition("(")
    name = "_".join(re.findall(r"[a-z0-9]+", name))
    start, _, end = name.rpartition("_")
    if not unit and name not in MEANINGS and end in UNITS:
        return start, end
    return name, unit.strip(" )]")


def _is_header(texts: list[str]) -> bool:
    return {"latitude", "longitude"} <= {MEANINGS.get(_split_heading(text)[0]) for text in texts}


def _columns(file: Path, header: list[str]) -> dict[str, Column]:
    headings = [_split_heading(text) for text in header]
    has_camera_angles = any(
        name.startswith(("gimbal_", "camera_")) for name, _ in headings if name in MEANINGS
    )
    columns: dict[str, Column] = {}
    for position, (name, unit) in enumerate(headings):
        meaning, heading = MEANINGS.get(name), header[position].strip()
        is_of_aircraft = has_camera_angles and name in ("yaw", "heading", "pitch", "roll")
        if meaning is None or is_of_aircraft:
            continue
        if meaning in columns:
            other = columns[meaning].heading
            raise OpenwaterError(f"{file}: the columns `{other}` and `{heading}` mean the same. Keep one.")
        if unit not in (units := COLUMNS[meaning][1]):
            known = ", ".join(filter(None, units)) or "none"
            raise OpenwaterError(f"{file}: the unit of `{heading}` is unknown. Its units are: {known}.")
        columns[meaning] = Column(position, heading, unit)
    if columns.keys() >= {"altitude", "pitch"} and not columns.keys() & {"height", "height_above_water"}:
        raise OpenwaterError(
            f"{file}: `{columns['altitude'].heading}` does not say what it is measured from. Name it "
            "`height` if that is the take-off point, or `height_above_water`."
        )
    return columns


def _are_serial_dates(file: Path, times: list[float]) -> bool:
    """Seconds since midnight can be as large, but as seconds, days make a flight impossibly brief."""
    distinct = sorted(set(times))
    if not distinct or distinct[0] < FIRST_SERIAL or distinct[-1] >= LAST_SERIAL:
        return False
    steps = (later - earlier for earlier, later in pairwise(distinct))
    if distinct[-1] - distinct[0] >= 1 and median(steps) >= 1 / 2000:
        return False
    if all(time == round(time, SERIAL_DECIMALS - 1) for time in distinct):
        raise OpenwaterError(
            f"{file}: {distinct[0]} looks like a spreadsheet's date that has lost its seconds. Give its "
            "column the format yyyy-mm-dd hh:mm:ss.000, and save it again."
        )
    return True


def _row(cells: Cells, time: float | datetime | None) -> Row:
    seconds = cells.number("seconds")
    if seconds is None and isinstance(time, float):
        seconds = time
    coordinates = (cells.text(name).replace(",", ".") for name in ("latitude", "longitude"))
    return Row(
        cells.line,
        cells.text("file_name"),
        seconds,
        cells.number("frame"),
        time if isinstance(time, datetime) else None,
        Values(*map(cells.number, Values._fields)),
        max(len(text.partition(".")[2]) for text in coordinates),
    )


def _time(cells: Cells) -> float | datetime | None:
    """Seconds into a video, or a date and time."""
    text = cells.text("time")
    if duration := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)", text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in duration.groups())
        return 3600 * hours + 60 * minutes + seconds
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"[-+]?[\d.,]*(e[-+]?\d+)?", text, re.IGNORECASE):
            number = cells.number("time")
            return datetime.fromtimestamp(number, UTC) if number and number >= FIRST_UNIX_TIME else number
        time = datetime.fromisoformat(re.sub(r"^(\d{4})[/:](\d\d)[/:]", r"\1-\2-", text).replace(" UTC", "Z"))
        return time.replace(tzinfo=UTC) if cells.columns["time"].unit == "utc" and not time.tzinfo else time
    raise OpenwaterError(
        f"{cells.file}, line {cells.line}: {text!r:.60} is neither seconds nor a time such as "
        "2026-07-01T14:30:05.2+02:00."
    )


def _reader(file: Path, rows: list[Row]) -> Callable[[Row], Reading | NoPosition]:
    """What a row means depends on the whole table."""
    decimals = max(row.decimals for row in rows)  # a spreadsheet drops trailing zeros
    does_roll = any(row.values.roll for row in rows)
    pitches = [row.values.pitch for row in rows if row.values.pitch is not None]
    is_mostly_skywards = bool(pitches) and median(pitches) >= 0  # as it is under other conventions

    def reading_of(row: Row) -> Reading | NoPosition:
        latitude, longitude, above_takeoff, above_water, yaw, pitch, roll, field_of_view = row.values
        origin = f"{file.name}, line {row.line},"
        if latitude is None or longitude is None:
            return NoPosition(f"{origin} has no position.")
        if is_mostly_skywards:
            return NoPosition(
                f"The pitch in {file.name} is mostly at or above the horizon. Write level as 0, and straight "
                "down as -90."
            )
        height = above_takeoff if above_water is None else above_water
        if does_roll and roll is None:
            pitch = None
        pose = Pose(latitude, longitude, height, yaw, pitch, roll or 0, field_of_view, row.clock)
        if not impossible_value(pose):
            pose = unflipped(rounded_to(pose, decimals))
        return checked(Reading(pose, is_above_water=above_water is not None), origin)

    return reading_of


def _log(
    file: Path,
    rows: list[Row],
    axis: Literal["seconds", "frame", "clock"],
    reading_of: Callable[[Row], Reading | NoPosition],
) -> Log | None:
    by_time: dict[float, Row] = {}
    for row in rows:
        if (value := getattr(row, axis)) is not None:
            first = by_time.setdefault(clock_seconds(value) if axis == "clock" else value, row)
            if first.values != row.values:
                raise OpenwaterError(
                    f"{file}: lines {first.line} and {row.line} give two poses for one time. Write fractions "
                    "of a second, and for several videos, a column `file_name`."
                )
    if not (times := sorted(by_time)):
        return None
    if axis == "seconds" and len(times) > 1:
        usual = median(later - earlier for earlier, later in pairwise(times))
        if usual > LONGEST_USUAL_INTERVAL:
            raise OpenwaterError(
                f"{file}: its rows are {usual:,g} s apart, too far to give a frame's pose. If its times are "
                "milliseconds, divide them by 1,000."
            )
    return Log(file.name, times, lambda index: reading_of(by_time[times[index]]), by_frame=axis == "frame")
