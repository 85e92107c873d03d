"""What a reviewer decided on the review page, and the id that ties that to one grouping of one flight."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from openwater.errors import OpenwaterError
from openwater.outputs import read_record
from openwater.sightings.flight import Flight

MOST_BYTES = 64 * 2**20


class Decision(StrEnum):
    CONFIRMED = "confirmed"
    OTHER = "other"  # a real object that is not sought, or a repeat of another sighting
    REJECTED = "rejected"  # nothing is there


@dataclass(frozen=True)
class _SavedDecisions:
    """The file that the page saves."""

    flight: str
    grouping: str
    decisions: dict[int, Decision]  # by the sighting's number


def grouping_id(flight: Flight, folder: Path) -> str:
    """The same only if each number stands for the same detections and the same close-up.

    Positions do not count, so that a corrected take-off height does not undo a review.
    """
    digest = hashlib.sha256()
    for sighting in flight.sightings:
        ends = [
            (one.file_name, one.page, one.frame, [float(edge) for edge in one.box], float(one.score))
            for one in (sighting.first, sighting.best, sighting.last)
        ]
        digest.update(ascii((sighting.number, sighting.category_name, sighting.frames, ends)).encode())
        if sighting.pictures:
            digest.update(read_picture(folder / sighting.pictures.close_up))
    return digest.hexdigest()[:16]


def read_picture(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise OpenwaterError(
            f"Cannot read {path}: {error.strerror}. Run `openwater sightings` again to write it."
        ) from error


def read_decisions(path: Path, grouping: str) -> dict[int, Decision]:
    """By the sighting's number. Those made for any other grouping are refused."""
    remedy = "Give the file from the review page's button Save decisions."
    not_decisions = f"{path} does not hold a review's decisions. {remedy}"
    if not path.exists():
        raise OpenwaterError(f"There is no file {path}. {remedy}")
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise OpenwaterError(not_decisions)
    try:
        saved = TypeAdapter(_SavedDecisions).validate_python(read_record(path))
    except (ValidationError, TypeError) as error:
        raise OpenwaterError(not_decisions) from error
    except OpenwaterError as error:
        raise OpenwaterError(f"{error}\n{remedy}") from error
    if saved.grouping != grouping:
        raise OpenwaterError(
            f"The decisions in {path} are about other sightings: those of another flight, or of another "
            f"grouping of this one. They were saved from the page of '{saved.flight}'."
        )
    return saved.decisions
