"""From a camera's pose and a pixel to a place on the sea, with its error radius, or to why there is none.

Angles are in degrees, lengths in metres, and coordinates in WGS 84.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

import numpy as np

EQUATORIAL_RADIUS, ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014
LEAST_DEPRESSION = 5.0  # below the horizon; there, one degree of pitch is a quarter of the range
LEAST_HEIGHT, MOST_HEIGHT = 1.0, 10_000.0


@dataclass(frozen=True)
class Noise:
    """One standard deviation of each value of a pose. The defaults are for a drone without RTK."""

    position: float = 2.5  # east, and north
    height: float = 1.5
    yaw: float = 3.0
    pitch: float = 1.0
    roll: float = 1.0
    focal_length: float = 0.03  # a share of it


@dataclass(frozen=True)
class Pose:
    """Where a camera was, and as much as is known of how it looked."""

    latitude: float
    longitude: float
    height: float | None = None  # above the water
    yaw: float | None = None  # clockwise from north
    pitch: float | None = None  # 0 is level, and -90 is straight down
    roll: float = 0.0  # clockwise, seen from behind the camera
    field_of_view: float | None = None  # from the picture's left edge to its right
    time: datetime | None = None  # without a zone, it is the camera's own clock
    noise: Noise = field(default_factory=Noise)
    unusable_view: str = ""  # why pixels cannot be turned into rays, such as a crop
    assumption: str = ""  # whole sentences, which every position of an object carries

    def widened(self, **errors: float) -> "Pose":
        """With further errors, independent of those that it has, named as in `Noise`."""
        sums = {name: math.hypot(getattr(self.noise, name), error) for name, error in errors.items()}
        return replace(self, noise=replace(self.noise, **sums))

    def assuming(self, sentence: str) -> "Pose":
        return replace(self, assumption=f"{self.assumption} {sentence}".lstrip())


class PositionKind(StrEnum):
    OBJECT = "object"
    DRONE = "drone"  # the object is somewhere in its view, perhaps far outside the radius


@dataclass(frozen=True)
class Position:
    latitude: float
    longitude: float
    radius: float  # holds the truth 95 times in 100, if the pose's noise is as stated
    kind: PositionKind
    time: datetime | None = None
    note: str = ""  # whole sentences: why only the drone is located, or what was assumed


@dataclass(frozen=True)
class NoPosition:
    reason: str  # whole sentences, with the remedy if there is one


def locate(
    pose: Pose | NoPosition, pixel: tuple[float, float], size: tuple[int, int]
) -> Position | NoPosition:
    """The place on the sea that `pixel` (x, y) shows, in an upright picture of `size` (width, height)."""
    if isinstance(pose, NoPosition):
        return pose
    if fault := impossible_value(pose):
        return NoPosition(f"The telemetry has an impossible value: {fault}.")
    if lack := _lack(pose):
        radius = _radius(pose.noise.position * np.eye(2))
        note = f"This is the drone's position, not the object's. {lack}"
        return Position(pose.latitude, pose.longitude, radius, PositionKind.DRONE, pose.time, note)
    assert pose.height is not None
    if pose.height < LEAST_HEIGHT:
        return NoPosition(
            f"The camera's height above the water comes to {pose.height:.1f} m. If the drone took off above "
            "the water, give that height as takeoff_height=METRES."
        )
    heights, rays = _perturbed_rays(pose, pixel, size)
    depressions = np.degrees(np.arctan2(rays[:, 2], np.hypot(rays[:, 0], rays[:, 1])))
    if depressions[0] < LEAST_DEPRESSION or depressions.min() < LEAST_DEPRESSION / 5:
        side = "below" if depressions[0] >= 0 else "above"
        return NoPosition(
            f"It was seen {abs(depressions[0]):.1f}° {side} the horizon, where its distance cannot be told."
        )
    points = rays[:, :2] * (heights / rays[:, 2])[:, None]
    # The error is larger towards the horizon than away from it, so each value counts by its worse side.
    shifts = (points[1:] - points[0]).reshape(2, -1, 2) / 2
    is_first_worse = np.linalg.norm(shifts[0], axis=1) > np.linalg.norm(shifts[1], axis=1)
    errors = np.vstack([np.where(is_first_worse[:, None], *shifts), pose.noise.position * np.eye(2)])
    north, east = points[0].tolist()
    latitude, longitude = moved(pose.latitude, pose.longitude, east, north)
    return Position(latitude, longitude, _radius(errors), PositionKind.OBJECT, pose.time, pose.assumption)


def impossible_value(pose: Pose) -> str:
    """Names the first one, and is empty if there is none."""
    limits = {
        "latitude": (pose.latitude, -90, 90),
        "longitude": (pose.longitude, -180, 180),
        "height": (pose.height, -MOST_HEIGHT, MOST_HEIGHT),
        "yaw": (pose.yaw, -360, 360),
        "pitch": (pose.pitch, -180, 90),
        "roll": (pose.roll, -360, 360),
        "field of view": (pose.field_of_view, 0.1, 170),
    }
    for name, (value, least, most) in limits.items():
        if value is not None and not least <= value <= most:
            return f"a {name} of {value:g}"
    if pose.latitude == pose.longitude == 0:
        return "a latitude and longitude of 0, which a drone records when it has no satellite fix"
    return ""


def _lack(pose: Pose) -> str:
    """What keeps a pixel from being placed."""
    if pose.yaw is None or pose.pitch is None:
        return "The telemetry does not say which way the camera looked."
    if pose.height is None:
        return "The telemetry gives no height above take-off or the water."
    if pose.unusable_view:
        return pose.unusable_view
    if pose.field_of_view is None:
        return "The camera's field of view is unknown: give it as field_of_view=DEGREES."
    return ""


def _perturbed_rays(
    pose: Pose, pixel: tuple[float, float], size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Heights, and rays as (north, east, down): as recorded, then with each value ±2 standard deviations."""
    assert pose.field_of_view is not None
    noise = pose.noise
    steps = 2 * np.diag([noise.height, noise.yaw, noise.pitch, noise.roll, noise.focal_length])
    values = np.array([pose.height, pose.yaw, pose.pitch, pose.roll, 0]) + np.vstack(
        [np.zeros(5), steps, -steps]
    )
    yaw, pitch, roll = np.radians(values[:, 1:4]).T
    focal_length = size[0] / 2 / math.tan(math.radians(pose.field_of_view) / 2) * np.exp(values[:, 4])
    x, y = (pixel[0] - size[0] / 2) / focal_length, (pixel[1] - size[1] / 2) / focal_length
    right, below = x * np.cos(roll) - y * np.sin(roll), x * np.sin(roll) + y * np.cos(roll)
    ahead, down = np.cos(pitch) + below * np.sin(pitch), below * np.cos(pitch) - np.sin(pitch)
    north, east = ahead * np.cos(yaw) - right * np.sin(yaw), ahead * np.sin(yaw) + right * np.cos(yaw)
    return values[:, 0], np.column_stack([north, east, down])


def _radius(errors: np.ndarray) -> float:
    """Of the circle that holds 95% of a sum of normal errors, each row being one's standard deviation."""
    major, minor = np.linalg.svd(errors, compute_uv=False).tolist()
    # The factor is 1.960 for an error along a line, and 2.448 for a circular one. This is within 1% between.
    return major * (1.960 + 0.488 * (minor / major) ** 2.7) if major else 0.0


def _radii_of_curvature(latitude: float) -> tuple[float, float]:
    """Of the ellipsoid, towards the east and towards the north."""
    shrink = 1 - ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    eastwards = EQUATORIAL_RADIUS / math.sqrt(shrink)
    return eastwards, eastwards * (1 - ECCENTRICITY_SQUARED) / shrink


def moved(latitude: float, longitude: float, east: float, north: float) -> tuple[float, float]:
    """The latitude and longitude of a point up to some kilometres away."""
    eastwards, northwards = _radii_of_curvature(latitude)
    sin, cos = math.sin(math.radians(latitude)), math.cos(math.radians(latitude))
    # The point's vertical, in axes that are turned to the start's meridian.
    x, y, z = cos - sin * north / northwards, east / eastwards, sin + cos * north / northwards
    turn = math.degrees(math.atan2(y, x))
    return math.degrees(math.atan2(z, math.hypot(x, y))), math.remainder(longitude + turn, 360)


def metres_from(origin: tuple[float, float], point: tuple[float, float]) -> tuple[float, float]:
    """How far east and north of `origin` a point of the same flight lies. Both are (latitude, longitude)."""
    middle = (origin[0] + point[0]) / 2
    eastwards, northwards = _radii_of_curvature(middle)
    turn = math.radians(math.remainder(point[1] - origin[1], 360))
    return eastwards * math.cos(math.radians(middle)) * turn, northwards * math.radians(point[0] - origin[0])
