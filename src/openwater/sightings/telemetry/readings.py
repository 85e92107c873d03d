"""What every reader returns: a camera's state as a file gives it, alone or in a log over time."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from openwater.data.formats.records import read_text
from openwater.sightings.positions import NoPosition, Pose, impossible_value, metres_from, moved

MAX_LOG_BYTES = 256 * 2**20  # over three hours of DJI's subtitles at 60 frames a second
LONGEST_GAP, LONGEST_HOLD = 3.0, 1.0  # seconds: between two readings, and beyond one
TIMING_SHARE = 0.3  # of the change between two readings, since neither is dated exactly
FASTEST = 100.0  # metres a second
MOST_YAW_DISAGREEMENT = 30.0
METRES_PER_DEGREE = 111_000
FRAME_RATE = 30  # to judge the gaps of a log that counts frames, until a frame's time gives the true rate


@dataclass(frozen=True)
class Reading:
    """`pose` is unfinished: `lookup` applies the other fields and the user's keys to it."""

    pose: Pose
    is_above_water: bool = False  # otherwise the height is above take-off
    focal_length: float | None = None  # in millimetres, as on 35 mm film
    zoom: float = 1.0  # digital


def checked(reading: Reading, origin: str) -> Reading | NoPosition:
    fault = impossible_value(reading.pose)
    if reading.focal_length is not None and not 5 <= reading.focal_length <= 10_000:
        fault = f"a focal length of {reading.focal_length:g} mm"
    if not 0.99 <= reading.zoom <= 500:
        fault = f"a zoom of {reading.zoom:g}"
    return NoPosition(f"{origin} has an impossible value: {fault}.") if fault else reading


def rounded_to(pose: Pose, decimals: int) -> Pose:
    """Allows for coordinates that were rounded or cut off. At DJI's four decimals, a step is 11 m."""
    step = METRES_PER_DEGREE * 10.0**-decimals
    pose = pose.widened(position=step / math.sqrt(3))
    return (
        pose.assuming(f"The telemetry's coordinates come in steps of {step:,.0f} m.") if step > 20 else pose
    )


def unflipped(pose: Pose) -> Pose:
    """Looking down, a roll of 180° with the yaw reversed is the same view as a roll of 0."""
    if pose.yaw is None or pose.pitch is None or pose.pitch > -80 or abs(_turn(0, pose.roll)) <= 90:
        return pose
    return replace(pose, yaw=_turn(180, pose.yaw), pitch=-180 - pose.pitch, roll=_turn(180, pose.roll))


def with_gimbal_checked(pose: Pose, aircraft_yaw: float | None) -> Pose:
    """Doubts what DJI's gimbals are known to misreport. `aircraft_yaw` is None if the camera can pan."""
    if pose.yaw is None or pose.pitch is None or impossible_value(pose):
        return pose
    if pose.yaw == pose.pitch == pose.roll == 0:  # some models write this whatever the gimbal does
        return replace(pose, yaw=None, pitch=None)
    pose = unflipped(pose)
    assert pose.yaw is not None
    assert pose.pitch is not None
    is_straight_down = pose.pitch <= -80
    if not is_straight_down and abs(_turn(0, pose.roll)) > 45:
        doubt = f"The gimbal records a roll of {pose.roll:g}°, so it is unclear which way is up."
        return replace(pose, unusable_view=doubt)
    if aircraft_yaw is None:
        return pose
    disagreement = abs(_turn(aircraft_yaw, pose.yaw + pose.roll if is_straight_down else pose.yaw))
    if disagreement > MOST_YAW_DISAGREEMENT:
        doubt = f"The gimbal's heading is {disagreement:.0f}° from the aircraft's, so one of them is wrong."
        return replace(pose, unusable_view=doubt)
    return pose.widened(yaw=disagreement / 2)


def mistimed(reading: Reading, seconds: float) -> Reading:
    """Allows for what a drone may do in that time."""
    pose = reading.pose.widened(position=5 * seconds, height=seconds, yaw=10 * seconds, pitch=3 * seconds)
    return replace(reading, pose=pose)


@dataclass(frozen=True)
class Log:
    """Readings in order of time. Each is parsed only when it is needed, as an hour has 100,000 of them."""

    name: str
    times: Sequence[float]  # seconds, or frames if `by_frame`
    reading: Callable[[int], Reading | NoPosition]
    by_frame: bool = False

    def at(self, seconds: float, frame: int | None = None) -> Reading | NoPosition:
        time, unit = seconds, 1.0
        if self.by_frame:
            if frame is None:
                return NoPosition(f"{self.name} counts frames, and this frame's number is unknown.")
            time, unit = frame, seconds / frame if frame and seconds else 1 / FRAME_RATE
        after = bisect_right(self.times, time)
        around = [index for index in (after - 1, after) if 0 <= index < len(self.times)]
        readings = {index: self.reading(index) for index in around}
        usable = [one for one in readings.values() if isinstance(one, Reading)]
        if len(usable) == 2 and (span := self.times[after] - self.times[after - 1]) * unit <= LONGEST_GAP:
            return self._between(usable[0], usable[1], (time - self.times[after - 1]) / span, span * unit)
        nearest = min(around, key=lambda index: abs(self.times[index] - time))
        distance, reading = abs(self.times[nearest] - time) * unit, readings[nearest]
        if distance > LONGEST_HOLD:
            return NoPosition(f"{self.name} has no telemetry within {distance:,.1f} s of this frame.")
        return mistimed(reading, distance) if isinstance(reading, Reading) else reading

    def _between(self, first: Reading, second: Reading, share: float, seconds: float) -> Reading | NoPosition:
        start, end = first.pose, second.pose
        east, north = metres_from((start.latitude, start.longitude), (end.latitude, end.longitude))
        distance = math.hypot(east, north)
        if distance > FASTEST * seconds + 10 * start.noise.position:
            return NoPosition(f"The position in {self.name} jumps by {distance:,.0f} m in {seconds:.2g} s.")
        nearer = first if share <= 0.5 else second
        latitude, longitude = moved(start.latitude, start.longitude, share * east, share * north)
        changes = {"position": distance}
        values: dict[str, Any] = dict.fromkeys(("height", "yaw", "pitch", "roll"))
        for name in values:
            before, later = getattr(start, name), getattr(end, name)
            if before is not None and later is not None:
                wraps = name in ("yaw", "roll")
                changes[name] = _turn(before, later) if wraps else later - before
                value = before + share * changes[name]
                values[name] = _turn(0, value) if wraps else value
        pose = replace(
            nearer.pose,
            latitude=latitude,
            longitude=longitude,
            time=_time(start, end, share),
            unusable_view=start.unusable_view or end.unusable_view,
            **values,
        )
        changes["focal_length"] = math.log(_magnification(second) / _magnification(first))
        pose = pose.widened(**{name: TIMING_SHARE * change for name, change in changes.items()})
        return replace(nearer, pose=pose)

    def track(self) -> list[tuple[float, float]]:
        """The latitude and longitude about once a second, and at the end."""
        step = FRAME_RATE if self.by_frame else 1
        indices = {time // step: index for index, time in enumerate(self.times)}
        readings = map(self.reading, sorted({0, *indices.values()}))
        return [(one.pose.latitude, one.pose.longitude) for one in readings if isinstance(one, Reading)]


@dataclass
class TelemetryFile:
    """By the names that the file gives its photos and videos. A video that it does not name is ""."""

    photos: dict[str, Reading | NoPosition] = field(default_factory=dict)
    videos: dict[str, Log] = field(default_factory=dict)
    clock: Log | None = None  # by `clock_seconds`, for photos and live frames
    clock_has_zone: bool = False


def clock_seconds(time: datetime) -> float:
    """Unlike `timestamp`, it does not read a camera's clock in this computer's zone."""
    return time.timestamp() if time.tzinfo else (time - datetime(1970, 1, 1)).total_seconds()


def read_log_text(file: Path) -> str:
    return read_text(file, MAX_LOG_BYTES)


def _turn(start: float, end: float) -> float:
    """The shorter way round."""
    return math.remainder(end - start, 360)


def _time(start: Pose, end: Pose, share: float) -> datetime | None:
    if start.time and end.time:
        return start.time + share * (end.time - start.time)
    return start.time or end.time


def _magnification(reading: Reading) -> float:
    if field_of_view := reading.pose.field_of_view:
        return 18 / math.tan(math.radians(field_of_view) / 2)
    return (reading.focal_length or 24) * reading.zoom
