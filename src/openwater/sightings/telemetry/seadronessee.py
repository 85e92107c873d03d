"""The `meta` of each image in SeaDronesSee's annotations."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from openwater.data.formats.records import read_json
from openwater.errors import OpenwaterError
from openwater.sightings.positions import NoPosition, Pose
from openwater.sightings.telemetry.readings import (
    FRAME_RATE,
    Log,
    Reading,
    TelemetryFile,
    checked,
    with_gimbal_checked,
)


def annotations_of(image: Path) -> Path:
    """Where the official download keeps those of images/SPLIT/NAME."""
    return image.parent.parent.parent / "annotations" / f"instances_{image.parent.name}.json"


def read_seadronessee(file: Path) -> TelemetryFile:
    content = read_json(file)
    images = content.get("images") if isinstance(content, dict) else None
    images = [one for one in images if isinstance(one, dict)] if isinstance(images, list) else []
    if not any("meta" in image for image in images):
        raise OpenwaterError(f"{file.name} has no images with a `meta`, as SeaDronesSee's annotations have.")
    found = TelemetryFile()
    clips: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for image in images:
        meta, source = _section(image, "meta"), _section(image, "source")
        name = str(image.get("file_name"))
        found.photos[name] = _reading(image, meta, source.get("drone") == "mavic", file.name)
        if source.get("video") and isinstance(source.get("frame_no"), int):
            clips[str(source["video"])].append((source["frame_no"], name))
    for video, frames in clips.items():
        found.videos[video] = log = _log(
            file, [(frame, found.photos[name]) for frame, name in sorted(frames)]
        )
        for frame, name in frames:
            if isinstance(found.photos[name], Reading):
                found.photos[name] = log.at(frame / FRAME_RATE, frame)
    return found


def _section(image: dict[str, Any], key: str) -> dict[str, Any]:
    return image[key] if isinstance(image.get(key), dict) else {}


def _log(file: Path, frames: list[tuple[int, Reading | NoPosition]]) -> Log:
    """The frames of one second repeat one reading, which is truest of their middle."""

    def second(entry: tuple[int, Reading | NoPosition]) -> object:
        frame, reading = entry
        return reading if isinstance(reading, Reading) and reading.pose.time else frame

    runs = [list(run) for _, run in groupby(frames, second)]
    middles = [(run[0][0] + run[-1][0]) / 2 for run in runs]
    return Log(file.name, middles, lambda index: runs[index][0][1], by_frame=True)


def _reading(
    image: dict[str, Any], meta: dict[str, Any], is_mavic: bool, file_name: str
) -> Reading | NoPosition:
    def number(*keys: str) -> float | None:
        return next((meta[key] for key in keys if type(meta.get(key)) in (int, float)), None)

    latitude, longitude = number("latitude", "gps_latitude"), number("longitude", "gps_longitude")
    if latitude is None or longitude is None:
        return NoPosition(f"{file_name} has no position for this frame.")
    latitude = -abs(latitude) if meta.get("gps_latitude_ref") == "S" else latitude
    longitude = -abs(longitude) if meta.get("gps_longitude_ref") == "W" else longitude
    height = number("height_above_takeoff(meter)", "altitude")
    yaw = number("gimbal_heading(degrees)", "gimbal_heading")
    depression = number("gimbal_pitch(degrees)", "gimbal_pitch")  # +90 is straight down
    pitch = None if depression is None else -depression
    pose = Pose(latitude, longitude, height, yaw, pitch, time=_time(image, meta))
    aircraft_yaw = number("compass_heading(degrees)", "compass_heading") if is_mavic else None
    return checked(Reading(with_gimbal_checked(pose, aircraft_yaw)), file_name)


def _time(image: dict[str, Any], meta: dict[str, Any]) -> datetime | None:
    with suppress(ValueError):
        if "datetime(utc)" in meta:
            return datetime.fromisoformat(str(meta["datetime(utc)"])).replace(tzinfo=UTC)
        return datetime.fromisoformat(str(meta.get("date_time") or image.get("date_time")))
    return None
