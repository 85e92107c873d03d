"""The pictures of a sighting: a close-up with some context, and the frame that it is cut from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from openwater.data.images import fitted_size
from openwater.sightings.flight import Box, Pictures

PICTURES = "sighting-pictures"
LEAST_SIDE, CONTEXT, FRAME_SIDE = 224, 3, 960  # pixels; multiples of the box's long side; pixels
CLOSE_UP_QUALITY, FRAME_QUALITY = 90, 60

Region = tuple[int, int, int, int]


def region_around(box: Box, size: tuple[int, int]) -> Region:
    """Shifted to lie inside a picture of that size."""
    side = max(LEAST_SIDE, round(CONTEXT * max(box[2] - box[0], box[3] - box[1])))
    width, height = min(side, size[0]), min(side, size[1])
    left = min(max(round((box[0] + box[2] - width) / 2), 0), size[0] - width)
    top = min(max(round((box[1] + box[3] - height) / 2), 0), size[1] - height)
    return left, top, left + width, top + height


@dataclass
class Overview:
    """A whole picture, shrunk. Sightings share it, and it is written with the first of them."""

    jpeg: bytes
    size: tuple[int, int]  # of the original
    is_annotated: bool
    file_name: str | None = None


@dataclass(frozen=True)
class CloseUp:
    """Held as a JPEG until it is known to be of the sighting's best detection."""

    jpeg: bytes
    region: Region
    overview: Overview


class Frame:
    """A decoded photo or frame, to cut close-ups from."""

    def __init__(self, image: np.ndarray, is_annotated: bool) -> None:
        self.image, self.is_annotated = image, is_annotated
        self.size = image.shape[1], image.shape[0]

    @cached_property
    def overview(self) -> Overview:
        size = fitted_size(*self.size, min(FRAME_SIDE, max(self.size)))
        shrunk = cv2.resize(self.image, size, interpolation=cv2.INTER_AREA)
        return Overview(_encode(shrunk, FRAME_QUALITY), self.size, self.is_annotated)

    def close_up(self, box: Box) -> CloseUp:
        left, top, right, bottom = region = region_around(box, self.size)
        return CloseUp(_encode(self.image[top:bottom, left:right], CLOSE_UP_QUALITY), region, self.overview)


def _encode(image: np.ndarray, quality: int) -> bytes:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


class PictureFolder:
    """Takes pictures out of memory as their sightings end."""

    def __init__(self, output: Path) -> None:
        self.output, self.count = output, 0
        (output / PICTURES).mkdir()

    def write(self, close_up: CloseUp) -> Pictures:
        self.count += 1
        overview, name = close_up.overview, f"{PICTURES}/close-up-{self.count}.jpg"
        (self.output / name).write_bytes(close_up.jpeg)
        if overview.file_name is None:
            overview.file_name = f"{PICTURES}/frame-{self.count}.jpg"
            (self.output / overview.file_name).write_bytes(overview.jpeg)
        return Pictures(
            close_up=name,
            region=close_up.region,
            frame=overview.file_name,
            frame_size=overview.size,
            is_annotated=overview.is_annotated,
        )
