"""A flight and its sightings in words, so that the page and the map files say the same."""

import math
import re
from datetime import datetime

from openwater.sightings.flight import Detection, Flight, Sighting
from openwater.sightings.positions import NoPosition, Position, PositionKind

DECIMALS = 6  # of a degree: 11 cm
CAUTION = "No sighting does not mean that nobody is there."
WHY_CAUTION = "The detector misses people, and the camera saw only part of the sea."
INCOMPLETE = "Not everything was searched"
DRONE_LABEL = "Drone's position, not the object's"
# XML has no way to write these. Lone surrogates stand for the bytes of a file name that is not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub("\ufffd", text)


def notices(flight: Flight) -> list[str]:
    """What whoever gets a list of sightings must know about it."""
    unsearched = [f"{INCOMPLETE}.", *flight.unsearched] if flight.unsearched else []
    return [printable(text) for text in (f"{CAUTION} {WHY_CAUTION}", *unsearched, *flight.notes)]


def title(sighting: Sighting) -> str:
    return f"#{sighting.number} {printable(sighting.category_name)}"


def whole_metres(radius: float) -> int:
    """Rounded up, so that the circle holds no less."""
    return math.ceil(radius)


def decimal_degrees(position: Position) -> str:
    return f"{position.latitude:.{DECIMALS}f}, {position.longitude:.{DECIMALS}f}"


def degrees_and_minutes(position: Position) -> str:
    """As chart plotters and radio calls have it."""

    def angle(degrees: float, digits: int, hemispheres: str) -> str:
        whole, thousandths = divmod(round(abs(degrees) * 60_000), 60_000)
        return f"{whole:0{digits}}° {thousandths / 1000:06.3f}' {hemispheres[degrees < 0]}"

    return f"{angle(position.latitude, 2, 'NS')}, {angle(position.longitude, 3, 'EW')}"


def position_heading(position: Position | NoPosition) -> str:
    if isinstance(position, NoPosition):
        return "No position"
    if position.kind is PositionKind.DRONE:
        return DRONE_LABEL
    return f"Last position, within {whole_metres(position.radius):,} m"


def position_note(position: Position | NoPosition) -> str:
    return printable(position.reason if isinstance(position, NoPosition) else position.note)


def position_time(sighting: Sighting) -> datetime | None:
    position = sighting.position
    return None if isinstance(position, NoPosition) else position.time or sighting.located.time


def position_moment(sighting: Sighting) -> str:
    """When the object, or the drone, was at the position."""
    if isinstance(sighting.position, NoPosition):
        return ""
    time, place = position_time(sighting), place_in_footage(sighting.located)
    return f"{_clock(time)}, in {place}" if time else place


def facts(sighting: Sighting) -> dict[str, str]:
    best = sighting.best
    frame = "" if best.seconds is None else f", frame {best.frame}"
    found = {"Close-up": place_in_footage(best) + frame}
    if sighting.frames > 1:
        found |= {"First seen": _moment(sighting.first), "Last seen": _moment(sighting.last)}
    elif best.time:
        found["Seen"] = _clock(best.time)
    return found


def strength(sighting: Sighting) -> str:
    frames = "1 frame" if sighting.frames == 1 else f"{sighting.frames:,} frames"
    return f"score {sighting.score:.2f}, in {frames}"


def place_in_footage(detection: Detection) -> str:
    name = printable(detection.file_name)
    if detection.page is not None:
        return f"{name}, page {detection.page}"
    if detection.seconds is None:
        return name if detection.frame is None else f"{name}, frame {detection.frame}"
    minutes, tenths = divmod(round(detection.seconds * 10), 600)
    return f"{name} at {minutes}:{tenths / 10:04.1f}"


def _moment(detection: Detection) -> str:
    place = place_in_footage(detection)
    return f"{place}, {_clock(detection.time)}" if detection.time else place


def _clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} {time.tzname() or 'by the camera’s clock'}"
