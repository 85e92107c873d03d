"""Cameras and telemetry files for tests. The geometry shares no code or method with the product's."""

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from scipy.spatial.transform import Rotation

AXES = np.array([6378137.0, 6378137.0, 6356752.314245])  # of WGS 84


def vertical(latitude, longitude):
    phi, lam = np.radians([latitude, longitude])
    return np.array([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)])


def earth_centred(latitude, longitude):
    stretched = AXES**2 * vertical(latitude, longitude)
    return stretched / np.linalg.norm(stretched / AXES)


def geodetic(point):
    x, y, z = point / AXES**2
    return float(np.degrees(np.arctan2(z, np.hypot(x, y)))), float(np.degrees(np.arctan2(y, x)))


def metres_apart(position, place):
    return np.linalg.norm(earth_centred(position.latitude, position.longitude) - earth_centred(*place))


def north_east_down(latitude, longitude):
    return Rotation.from_euler("ZY", [longitude, -latitude - 90], degrees=True)


def shifted(latitude, longitude, east, north):
    return geodetic(
        earth_centred(latitude, longitude) + north_east_down(latitude, longitude).apply([north, east, 0])
    )


def seen_place(pose, pixel, size, curved=False):
    """Where a pixel's ray meets the plane that touches the ellipsoid below the drone, or the ellipsoid."""
    focal_length = size[0] / 2 / np.tan(np.radians(pose.field_of_view / 2))
    camera = Rotation.from_euler("ZYX", [pose.yaw, pose.pitch, pose.roll], degrees=True)
    ray = (north_east_down(pose.latitude, pose.longitude) * camera).apply(
        [focal_length, pixel[0] - size[0] / 2, pixel[1] - size[1] / 2]
    )
    up = vertical(pose.latitude, pose.longitude)
    start = earth_centred(pose.latitude, pose.longitude) + pose.height * up
    length = -pose.height / (ray @ up)
    if curved:
        a, b = start / AXES, ray / AXES
        length = np.roots([b @ b, 2 * a @ b, a @ a - 1]).min()
    return geodetic(start + length * ray)


def write_photo(path, latitude=54.5, longitude=-3.25, size=(400, 300), tags=(), gps=(), **xmp):
    """As a DJI drone does. A value of None leaves its tag out."""

    def sexagesimal(value):
        minutes, seconds = divmod(abs(value) * 3600, 60)
        return minutes // 60, minutes % 60, round(seconds, 4)

    def given(values):
        return {key: value for key, value in values.items() if value is not None}

    tags = {
        Base.FocalLengthIn35mmFilm: 24,
        Base.DateTimeOriginal: "2026:07:01 14:30:05",
        Base.ExifImageWidth: size[0],
        Base.ExifImageHeight: size[1],
    } | dict(tags)
    exif = Image.Exif()
    exif.update({tag: tags.pop(tag) for tag in (Base.Orientation, Base.Model) if tag in tags})
    exif[IFD.Exif] = given(tags)
    exif[IFD.GPSInfo] = given(
        {
            GPS.GPSLatitude: sexagesimal(latitude),
            GPS.GPSLatitudeRef: "S" if latitude < 0 else "N",
            GPS.GPSLongitude: sexagesimal(longitude),
            GPS.GPSLongitudeRef: "W" if longitude < 0 else "E",
        }
        | dict(gps)
    )
    angles = {"GimbalYawDegree": 30, "GimbalPitchDegree": -50, "GimbalRollDegree": 0, "FlightYawDegree": 30}
    values = given({"RelativeAltitude": 60} | angles | xmp)
    packet = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in values.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "teal").save(path, exif=exif, xmp=f"<rdf:Description {packet}/>".encode())
    return path


def write_srt(path, cues, interval=1.0):
    def stamp(seconds):
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", ",")

    blocks = (
        f"{n + 1}\n{stamp(n * interval)} --> {stamp((n + 1) * interval)}\n{cue}\n\n"
        for n, cue in enumerate(cues)
    )
    path.write_text("".join(blocks), encoding="utf-8")
    return path
