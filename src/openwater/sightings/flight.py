"""A flight's sightings, as every output shows them and as sightings.json stores them."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from openwater.errors import OpenwaterError, first_line
from openwater.files import atomic_writer
from openwater.outputs import FORMAT, read_record
from openwater.sightings.positions import NoPosition, Position

SIGHTINGS = "sightings.json"

Box = tuple[float, float, float, float]  # left, top, right and bottom, in the original's pixels


@dataclass(frozen=True, kw_only=True)
class Detection:
    """One box in one picture."""

    file_name: str  # as in predictions.json
    page: int | None = None  # from 1, in a file of several pictures
    frame: int | None = None  # from 0, in a video
    seconds: float | None = None  # into a recording
    time: datetime | None = None  # when a live frame arrived, or a photo was taken
    box: Box
    score: float


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """Another sighting in the same picture."""

    number: int
    box: Box
    is_detected: bool  # if not, the box is carried over from a frame shortly before or after


@dataclass(frozen=True, kw_only=True)
class Pictures:
    """Of a sighting's best detection. Both are JPEG files, named from the output folder."""

    close_up: str  # at the original's own pixels
    region: tuple[int, int, int, int]  # of the close-up in the original: left, top, right and bottom
    frame: str  # the whole picture, shrunk. Sightings in one picture share it
    frame_size: tuple[int, int]  # the original's width and height
    is_annotated: bool = False  # the footage was gone, so both are from predict's copy, with its marks


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """The detections of one object."""

    number: int  # its rank, from 1
    category_name: str
    is_person: bool  # people are ranked first
    score: float  # of its best detection
    evidence: float  # the scores summed over time, by which it is ranked
    frames: int  # how many frames or photos it was detected in
    first: Detection
    best: Detection
    last: Detection
    position: Position | NoPosition  # the last that is known, or why there is none
    located: Detection  # the detection that the position is of
    pictures: Pictures | None  # None if the footage could not be read
    neighbours: tuple[Neighbour, ...]  # in the picture of `best`


@dataclass(frozen=True, kw_only=True)
class DronePath:
    """Where the drone flew during one video, or from photo to photo."""

    name: str
    points: tuple[tuple[float, float], ...]  # latitude and longitude


@dataclass(frozen=True, kw_only=True)
class Flight:
    name: str  # of the folder that predict wrote
    status: str  # of the search: finished, incomplete, stopped or running
    pictures: int  # how many photos and frames were searched
    unsearched: tuple[str, ...]  # a sentence on each part of the footage that was not searched
    notes: tuple[str, ...]  # whatever else a reviewer must know, such as footage that is gone
    paths: tuple[DronePath, ...]
    sightings: tuple[Sighting, ...]  # by rank


def write_flight(flight: Flight, folder: Path) -> None:
    """With a line for each sighting, which keeps a long flight out of memory and easy to search."""
    head = {"format": FORMAT} | vars(flight)
    del head["sightings"]
    with atomic_writer(folder / SIGHTINGS) as file:
        file.write(_as_json(head).removesuffix(b"}") + b', "sightings": [')
        for sighting in flight.sightings:
            file.write((b"\n" if sighting is flight.sightings[0] else b",\n") + _as_json(sighting))
        file.write(b"\n]}\n")


def _as_json(record: object) -> bytes:
    def plain(value: Any) -> object:
        return value.isoformat() if isinstance(value, datetime) else vars(value)

    return json.dumps(record, default=plain, allow_nan=False).encode()


def read_flight(folder: Path) -> Flight:
    try:
        return TypeAdapter(Flight).validate_python(read_record(folder / SIGHTINGS))
    except ValidationError as error:
        raise OpenwaterError(
            f"{folder / SIGHTINGS} is not as `openwater sightings` wrote it: {first_line(error)}."
        ) from error
