"""A photo's own telemetry: any camera's EXIF, and DJI's XMP."""

import math
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from openwater.data.images import Header, read_header
from openwater.errors import OpenwaterError, first_line
from openwater.sightings.positions import NoPosition, Pose
from openwater.sightings.telemetry.readings import Reading, checked, with_gimbal_checked

CAMERA_SHAPES = (5 / 4, 4 / 3, 3 / 2, 16 / 9)
# Zenmuse, Matrice 30 and Inspire cameras, which turn without the aircraft.
PANNING_MODELS = re.compile(r"Z|M30|XT|L[12]|FC(350|550|65)")
# As an attribute, which DJI writes, or as an element, which editors turn it into.
_XMP_VALUE = re.compile(r"""\b(?:drone-dji|crs):(\w+)\s*(?:=\s*["']|>)([^"'<]+)""")


@dataclass(frozen=True)
class Photo:
    name: str
    header: Header
    tags: dict[int, Any]
    gps: dict[int, Any]
    xmp: dict[str, str]

    @property
    def time(self) -> datetime | None:
        text = _text(self.tags.get(Base.DateTimeOriginal)).replace(":", "-", 2)
        fraction = _text(self.tags.get(Base.SubsecTimeOriginal))
        text += f".{fraction}" if fraction.isdecimal() else ""
        for zone in (_text(self.tags.get(Base.OffsetTimeOriginal)), ""):
            with suppress(ValueError):
                return datetime.fromisoformat(text + zone)
        return None

    def own_reading(self) -> Reading | NoPosition:
        gps, xmp = self.gps, self.xmp
        if GPS.GPSLatitude not in gps or GPS.GPSLongitude not in gps:
            return NoPosition(f"{self.name} has no GPS position. Give its telemetry as telemetry=FILE.")
        if _text(gps.get(GPS.GPSStatus)) == "V" or xmp.get("GpsStatus") == "Invalid":
            return NoPosition(f"{self.name} was taken without a satellite fix.")
        latitude = _degrees(gps[GPS.GPSLatitude], gps.get(GPS.GPSLatitudeRef), "N", "S")
        longitude = _degrees(gps[GPS.GPSLongitude], gps.get(GPS.GPSLongitudeRef), "E", "W")
        if latitude is None or longitude is None:
            return NoPosition(f"The GPS position in {self.name} is damaged, or lacks its hemisphere.")
        yaw, pitch, roll = (_number(xmp.get(f"Gimbal{angle}Degree")) for angle in ("Yaw", "Pitch", "Roll"))
        pose = Pose(latitude, longitude, _number(xmp.get("RelativeAltitude")), yaw, pitch, roll or 0)
        can_pan = PANNING_MODELS.match(_text(self.tags.get(Base.Model)))
        return Reading(with_gimbal_checked(pose, None if can_pan else _number(xmp.get("FlightYawDegree"))))

    def taken_from(self, reading: Reading) -> Reading | NoPosition:
        """Adds the photo's time, lens and edits to its own reading, or to one from a log."""
        focal_length = _number(self.tags.get(Base.FocalLengthIn35mmFilm)) or None  # 0 is "not known"
        zoom = _number(self.tags.get(Base.DigitalZoomRatio)) or 1
        pose = self._with_edits(reading.pose, is_from_camera=bool(focal_length or self.gps))
        pose = replace(pose, time=pose.time or self.time)
        return checked(replace(reading, pose=pose, focal_length=focal_length, zoom=zoom), self.name)

    def _with_edits(self, pose: Pose, is_from_camera: bool) -> Pose:
        """Editors keep a photo's angles and focal length, though they no longer fit its pixels."""
        width, height, orientation = self.header
        if orientation != 1 or (is_from_camera and height > width):
            doubt = "The photo is turned, mirrored or in portrait, and its angles may not allow for that."
            return replace(pose, unusable_view=doubt)

        def has_shape(shape: float) -> bool:
            return math.isclose(width / height, shape, rel_tol=0.01)

        first_width = _number(self.tags.get(Base.ExifImageWidth)) or width
        first_height = _number(self.tags.get(Base.ExifImageHeight)) or height
        if (
            self.xmp.get("HasCrop") == "True"
            or not has_shape(first_width / first_height)
            or (is_from_camera and not any(map(has_shape, CAMERA_SHAPES)))
        ):
            return replace(pose, unusable_view="The photo was cropped or stitched. Search the original.")
        if first_width != width:
            return pose.assuming("The photo's size has changed, and it is taken to be resized, not cropped.")
        return pose


def read_photo(path: Path) -> Photo:
    header = read_header(path)
    try:
        with Image.open(path) as image:
            is_bare_png = image.format == "PNG" and "exif" not in image.info  # which getexif() would decode
            exif = Image.Exif() if is_bare_png else image.getexif()
            tags, gps = dict(exif) | exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
            xmp = dict(_XMP_VALUE.findall(_text(image.info.get("xmp"))))
    except (OSError, ValueError, SyntaxError, struct.error) as error:
        raise OpenwaterError(f"Cannot read the EXIF of {path.name}: {first_line(error)}.") from error
    return Photo(path.name, header, tags, gps, xmp)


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
