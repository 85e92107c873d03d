"""The subtitles that DJI's drones write beside a video, in each model's dialect."""

import math
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Literal

from openwater.errors import OpenwaterError
from openwater.sightings.positions import NoPosition, Pose, metres_from
from openwater.sightings.telemetry.readings import (
    Log,
    Reading,
    checked,
    read_log_text,
    rounded_to,
    with_gimbal_checked,
)

CoordinateOrder = Literal["latitude_first", "longitude_first"]

VIDEO_CROP_NOISE = 0.08  # video modes use more or less of the sensor, and state the same focal length
CUES_SAMPLED = 200

# A number counts only if something follows it, since a file may be cut off within one.
_NUMBER = r"([-+]?\d+(?:\.\d+)?)"
_END = r"(?=[\s\]m]|,(?!\d))"
_CUE = re.compile(r"^[ \t]*(\d+):(\d\d):(\d\d)[,.](\d{1,3})[ \t]*-->.*", re.MULTILINE)
_NAMED = re.compile(rf"\b([a-z_]+)\s*:\s*{_NUMBER}{_END}", re.IGNORECASE)
_GPS = re.compile(rf"\b(?:GPS|RTK)\s*\(\s*{_NUMBER}\s*,\s*{_NUMBER}\s*(?:,[^,()]*)?\)")
_HOME = re.compile(rf"\bHOME\s*\(\s*{_NUMBER}\s*,\s*{_NUMBER}\s*[,)]")
_DISTANCE, _HEIGHT = (re.compile(rf"\b{letter}[\s=]{_NUMBER}(m|ft)\b") for letter in "DH")
_GIMBAL, _AIRCRAFT = (
    re.compile(rf"\b{letter}\.PRY\s*\({_NUMBER}°?,\s*{_NUMBER}°?,\s*{_NUMBER}°?\)") for letter in "GF"
)
_ZOOM = re.compile(rf"\bDZOOM\s{_NUMBER}{_END}")
_CLOCK = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?)\s(\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")


def read_srt(file: Path, order: CoordinateOrder | None = None) -> Log:
    """`order` serves only where the file does not settle it."""
    text = read_log_text(file).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise OpenwaterError(f"{file.name} is empty.")
    starts, cues = _split_cues(text)
    if not cues:
        raise OpenwaterError(
            f"{file.name} has no subtitle times, such as 00:00:01,000 --> 00:00:02,000, so its telemetry "
            "cannot be matched to frames."
        )
    if starts != sorted(starts):
        raise OpenwaterError(f"The times in {file.name} run backwards, as when files are joined. Divide it.")
    if not (_GPS.search(text) or any("latitude" in _named_values(cue) for cue in cues)):
        raise OpenwaterError(f"{file.name} holds no latitude and longitude in a form that DJI writes.")
    is_latitude_first = _is_latitude_first(file, cues, order)
    return Log(file.name, starts, lambda index: _reading(cues[index], is_latitude_first, file.name))


def _split_cues(text: str) -> tuple[list[float], list[str]]:
    pieces = _CUE.split(text)
    times = zip(pieces[1::5], pieces[2::5], pieces[3::5], pieces[4::5], strict=True)
    starts = [3600 * int(hours) + 60 * int(minutes) + float(f"{s}.{ms}") for hours, minutes, s, ms in times]
    return starts, pieces[5::5]


def _named_values(cue: str) -> dict[str, str]:
    return {name.lower(): value for name, value in _NAMED.findall(cue)}


def _is_latitude_first(file: Path, cues: list[str], order: CoordinateOrder | None) -> bool:
    """Models differ in the order within GPS(…), and do not name themselves."""
    located = [(cue, gps) for cue in cues if (gps := _GPS.search(cue)) and any(_numbers(gps))]
    sample = located[:: len(located) // CUES_SAMPLED + 1]
    if not sample:
        return True  # it decides nothing
    first, second = (median(abs(_numbers(gps)[side]) for _, gps in sample) for side in (0, 1))
    if max(first, second) > 90:
        return first <= 90
    votes = [vote for cue, gps in sample if (vote := _order_by_distance_from_home(cue, gps))]
    if len(set(votes)) == 1 and len(votes) >= min(3, len(sample)):
        order = votes[0]
    if order is None:
        one, other = sample[0][1].groups()
        raise OpenwaterError(
            f"{file.name} does not settle the order of latitude and longitude in GPS({one}, {other}). If the "
            f"latitude is {one}, add coordinate_order=latitude_first, and if it is {other}, add "
            "coordinate_order=longitude_first."
        )
    return order == "latitude_first"


def _order_by_distance_from_home(cue: str, gps: re.Match[str]) -> CoordinateOrder | None:
    """The order in which the drone is as far from home as the cue says, if the other clearly is not."""
    home, stated = _HOME.search(cue), _metres(_DISTANCE.search(cue))
    if not home or stated is None:
        return None
    (a, b), (c, d) = _numbers(home), _numbers(gps)
    tolerance = (
        3 + 0.01 * stated + 160_000 * 10.0 ** -min(_decimals(*gps.groups()), _decimals(*home.groups()))
    )
    misses: dict[CoordinateOrder, float] = {
        "latitude_first": abs(math.hypot(*metres_from((a, b), (c, d))) - stated),
        "longitude_first": abs(math.hypot(*metres_from((b, a), (d, c))) - stated),
    }
    better, worse = sorted(misses, key=misses.__getitem__)
    return better if misses[better] < tolerance and misses[worse] > 3 * tolerance else None


def _reading(cue: str, is_latitude_first: bool, file_name: str) -> Reading | NoPosition:
    texts = _named_values(cue)
    values = {name: float(text) for name, text in texts.items()}
    latitude, longitude = texts.get("latitude"), texts.get("longitude") or texts.get("longtitude")
    if not (latitude and longitude):
        if not (gps := _GPS.search(cue)):
            return NoPosition(f"{file_name} has no position at this time.")
        latitude, longitude = gps.groups() if is_latitude_first else gps.groups()[::-1]
    # `altitude` is above sea level on some models, and `abs_alt` can be 100 m off.
    heights = (values[name] for name in ("rel_alt", "barometer", "hb") if name in values)
    pitch, roll, yaw = (values.get(name) for name in ("gb_pitch", "gb_roll", "gb_yaw"))
    if gimbal := _GIMBAL.search(cue):
        pitch, roll, yaw = _numbers(gimbal)
    height = next(heights, _metres(_HEIGHT.search(cue)))
    pose = Pose(float(latitude), float(longitude), height, yaw, pitch, roll or 0, time=_clock(cue))
    pose = with_gimbal_checked(pose, _numbers(aircraft)[2] if (aircraft := _AIRCRAFT.search(cue)) else None)
    focal_length = values.get("focal_len") or None
    if focal_length:
        pose = pose.widened(focal_length=VIDEO_CROP_NOISE)
        if focal_length >= 100 and "." not in texts["focal_len"]:
            focal_length /= 10  # 240 and 24.00 are both 24 mm
    zoom = values.get("dzoom_ratio") or (float(found[1]) if (found := _ZOOM.search(cue)) else 0) or 1
    pose = rounded_to(pose, _decimals(latitude, longitude))
    return checked(Reading(pose, False, focal_length, zoom / 10_000 if zoom >= 1000 else zoom), file_name)


def _numbers(found: re.Match[str]) -> list[float]:
    return [float(text) for text in found.groups()]


def _metres(length: re.Match[str] | None) -> float | None:
    return float(length[1]) * (0.3048 if length[2] == "ft" else 1) if length else None


def _decimals(*coordinates: str) -> int:
    return max(len(text.partition(".")[2]) for text in coordinates)


def _clock(cue: str) -> datetime | None:
    if found := _CLOCK.search(cue):
        year, month, day, hour, minute, second, milliseconds = map(int, found.groups("0"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second) + timedelta(milliseconds=milliseconds)
    return None
