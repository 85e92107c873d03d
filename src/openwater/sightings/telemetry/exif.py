"""A photo's own telemetry: any camera's EXIF, and DJI's XMP."""

import math
import re
import struct
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from openwater.data.images import Header, read_header
from openwater.errors import OpenwaterError
from openwater.sightings.positions import NoPosition, Pose
from openwater.sightings.telemetry.readings import Reading, checked, with_gimbal_checked

CAMERA_SHAPES = (5 / 4, 4 / 3, 3 / 2, 16 / 9)
# Zenmuse, Matrice 30 and Inspire cameras, which turn without the aircraft.
PANNING_MODELS = re.compile(r"Z|M30|XT|L[12]|FC(350|550|65)")
# As an attribute, which DJI writes, or as an element, which editors turn it into.
_XMP_VALUE = re.compile(r"""\b(?:drone-dji|crs):(\w+)\s*(?:=\s*["']|>)([^"'<]+)""")


def read_photo(path: Path) -> tuple[Reading | NoPosition, datetime | None]:
    """Also the time, by which a photo without a position can be found in a log."""
    try:
        header = read_header(path)
        with Image.open(path) as image:
            exif = Image.Exif() if image.format == "PNG" and "exif" not in image.info else image.getexif()
            tags, gps = dict(exif) | exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
            packet = image.info.get("xmp", b"")
    except OpenwaterError as error:
        return NoPosition(str(error)), None
    except (OSError, ValueError, SyntaxError, struct.error):
        return NoPosition(f"The EXIF of {path.name} cannot be read."), None
    xmp = dict(_XMP_VALUE.findall(packet.decode(errors="replace") if isinstance(packet, bytes) else str(packet)))
    time = _time(tags)
    if GPS.GPSLatitude not in gps or GPS.GPSLongitude not in gps:
        return NoPosition(f"{path.name} has no GPS position. Give its telemetry as telemetry=FILE."), time
    if _text(gps.get(GPS.GPSStatus)) == "V" or xmp.get("GpsStatus") == "Invalid":
        return NoPosition(f"{path.name} was taken without a satellite fix."), time
    latitude = _degrees(gps[GPS.GPSLatitude], gps.get(GPS.GPSLatitudeRef), "N", "S")
    longitude = _degrees(gps[GPS.GPSLongitude], gps.get(GPS.GPSLongitudeRef), "E", "W")
    if latitude is None or longitude is None:
        return NoPosition(f"The GPS position in {path.name} is damaged, or lacks its hemisphere."), time
    height, yaw, pitch, roll = (
        _number(xmp.get(name))
        for name in ("RelativeAltitude", "GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree")
    )
    pose = _with_edits_noted(Pose(latitude, longitude, height, yaw, pitch, roll or 0, time=time), header, tags, xmp)
    can_pan = PANNING_MODELS.match(_text(tags.get(Base.Model)))
    pose = with_gimbal_checked(pose, None if can_pan else _number(xmp.get("FlightYawDegree")))
    focal_length, zoom = (_number(tags.get(tag)) for tag in (Base.FocalLengthIn35mmFilm, Base.DigitalZoomRatio))
    return checked(Reading(pose, False, focal_length or None, zoom or 1), path.name), time  # 0 is "not known"


def _with_edits_noted(pose: Pose, header: Header, tags: dict[int, Any], xmp: dict[str, str]) -> Pose:
    """Editors keep a photo's angles and focal length, though they no longer fit its pixels."""
    width, height = (_number(tags.get(tag)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight))
    if header.orientation != 1 or header.height > header.width:
        doubt = "The photo is turned, mirrored or upright, and its angles may not allow for that."
        return replace(pose, unusable_view=doubt)
    shapes = [width / height] if width and height else []
    shape = header.width / header.height
    is_whole = any(math.isclose(shape, one, rel_tol=0.01) for one in CAMERA_SHAPES)
    if xmp.get("HasCrop") == "True" or not (is_whole and all(math.isclose(shape, s, rel_tol=0.01) for s in shapes)):
        return replace(pose, unusable_view="The photo was cropped or stitched. Search the camera's original.")
    if width and width != header.width:
        return pose.assuming("The photo is not of its original size, and is taken to be resized, not cropped.")
    return pose


def _text(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
    return text.strip("\0 ")


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _degrees(parts: object, hemisphere: object, positive: str, negative: str) -> float | None:
    sign = {positive: 1, negative: -1}.get(_text(hemisphere).upper())
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else (parts,))]
    if sign is None or any(number is None or number < 0 for number in numbers):
        return None
    return sign * sum((number or 0) / 60**place for place, number in enumerate(numbers))


def _time(tags: dict[int, Any]) -> datetime | None:
    text = _text(tags.get(Base.DateTimeOriginal)).replace(":", "-", 2)
    fraction = _text(tags.get(Base.SubsecTimeOriginal))
    text += f".{fraction}" if fraction.isdecimal() else ""
    for zone in (_text(tags.get(Base.OffsetTimeOriginal)), ""):
        with suppress(ValueError):
            return datetime.fromisoformat(text + zone)
    return None
