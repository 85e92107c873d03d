"""Training images cut afresh from frames at a working resolution, so that small objects keep their pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from openwater.data.augment.mosaic import MIN_SIDE
from openwater.data.images import GREY
from openwater.data.index import Split
from openwater.data.samples import IGNORE, Sample, Samples
from openwater.errors import OpenwaterError, check_number

OCTAVES = 9
MARGIN = 16  # pixels of water kept around a mosaic's largest subject


@dataclass
class Crops:
    """conf/train.yaml explains the fields."""

    scales: Sequence[float] = (0.5, 1.25)
    empty: float = 0.25
    rarity: float = 0.5
    by_size: bool = False
    min_visible: float = 0.5

    def __post_init__(self) -> None:
        for name in ("empty", "rarity", "min_visible"):
            check_number(f"crops.{name}", getattr(self, name), 0, 1)
        if isinstance(self.scales, str) or not isinstance(self.scales, Sequence) or len(self.scales) != 2:
            raise OpenwaterError(f"crops.scales is [least, most], not {self.scales}.")
        check_number("The first of crops.scales", self.scales[0], 0.05, 4)
        check_number("The second of crops.scales", self.scales[1], self.scales[0], 4)

    def stored_side(self, working_size: int) -> int:
        """Frames are kept at the largest scale, since enlarging a shrunken frame would blur it."""
        return math.ceil(working_size * self.scales[1])

    def draw_zoom(self, random: np.random.Generator) -> float:
        """As a share of the working size."""
        return math.exp(random.uniform(*np.log(self.scales)))

    def for_split(self, split: Split, working_size: int) -> "Cropper":
        kinds = [
            self.kinds(frame.boxes[~frame.ignored] / max(frame.width, frame.height), frame.objects)
            for frame in split.frames
        ]
        counts = np.bincount(np.concatenate(kinds), minlength=len(split.classes) * OCTAVES)
        weights = np.maximum(counts, 1) ** -float(self.rarity)
        return Cropper(self, working_size, weights, np.cumsum([weights[own].sum() for own in kinds]))

    def kinds(self, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A number for each class or, `by_size`, each of its octaves. Boxes are shares of the long side."""
        if not self.by_size:
            return labels * OCTAVES
        octaves = -np.log2((boxes[:, 2:] - boxes[:, :2]).max(1).clip(2.0 ** (1 - OCTAVES), 1))
        return labels * OCTAVES + octaves.astype(int)


class _Subject(NamedTuple):
    frame: Sample
    box: np.ndarray | None  # of the object that the crop is to hold, if any
    zoom: float

    @property
    def size(self) -> np.ndarray:
        return np.zeros(2) if self.box is None else (self.box[2:] - self.box[:2]) * self.zoom


@dataclass(frozen=True, eq=False)
class Cropper:
    crops: Crops
    working_size: int
    kind_weights: np.ndarray
    frame_weights: np.ndarray  # cumulative

    def __call__(
        self, samples: Samples, index: int, size: int, as_mosaic: bool, random: np.random.Generator
    ) -> Sample:
        """One crop of a frame or, as a mosaic, that and three crops of others."""
        subjects = [self._subject(samples, index, random)]
        image = np.full((size, size, 3), GREY, np.uint8)
        if as_mosaic:
            subjects += [self._subject(samples, None, random) for _ in range(3)]
            subjects.sort(key=lambda subject: -subject.size.max())
            panes = _quadrants(size, subjects[0].size, random)
        else:
            panes = [np.array([[0, 0], [size, size]])]
        placed = [
            self._paste(image, pane, subject, random)
            for pane, subject in zip(panes, subjects, strict=True)
            if (pane[1] > pane[0]).all()
        ]
        boxes, labels = zip(*placed, strict=True)
        return Sample(image, np.concatenate(boxes, dtype=np.float32), np.concatenate(labels))

    def _subject(self, samples: Samples, index: int | None, random: np.random.Generator) -> _Subject:
        anywhere = random.random() < self.crops.empty
        if index is None:
            index = int(random.integers(len(samples))) if anywhere else _draw(self.frame_weights, random)
        frame = samples[index]
        kinds = self.crops.kinds(frame.boxes / max(frame.image.shape[:2]), frame.labels)
        weights = self.kind_weights[kinds] * (frame.labels != IGNORE)
        box = frame.boxes[_draw(weights.cumsum(), random)] if weights.any() and not anywhere else None
        scale = self.crops.draw_zoom(random)
        return _Subject(frame, box, scale * self.working_size / max(frame.image.shape[:2]))

    def _paste(
        self, image: np.ndarray, pane: np.ndarray, subject: _Subject, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fills the pane ((left, top), (right, bottom)) of `image`, and returns its boxes and labels."""
        frame, box, zoom = subject
        whole, room = np.array(frame.image.shape[1::-1]), pane[1] - pane[0]
        read = np.ceil(room / zoom).astype(int).clip(max=whole)
        written = np.round(read * zoom).astype(int).clip(1, room)
        # The window holds all of the object or, if that is the larger, the object holds all of the window.
        first, last = (np.zeros(2), whole - read) if box is None else (box[2:] - read, box[:2])
        source = np.round(first + (last - first) * random.random(2)).astype(int).clip(0, whole - read)
        start = pane[0] + random.integers(room - written, endpoint=True)
        stop = start + written
        pixels = frame.image.window(*source.tolist(), *read.tolist())
        cv2.resize(pixels, written.tolist(), dst=image[start[1] : stop[1], start[0] : stop[0]])

        moved = (frame.boxes.reshape(-1, 2, 2) - source) * (written / read) + start
        clipped = moved.clip(start, stop)
        sides = clipped[:, 1] - clipped[:, 0]
        is_seen = sides.min(1) > 0
        # Too little of an object to ask for it, but it is still not water.
        is_scrap = sides.prod(1) < self.crops.min_visible * (moved[:, 1] - moved[:, 0]).prod(1) - 1e-6
        labels = np.where(is_scrap | (sides.min(1) < MIN_SIDE), IGNORE, frame.labels)
        return clipped[is_seen].reshape(-1, 4), labels[is_seen]


def _draw(cumulative: np.ndarray, random: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative, random.random() * cumulative[-1], side="right"))


def _quadrants(size: int, largest: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Four panes that tile the image. The first, in any corner, has room for an object of size `largest`."""
    needed = np.ceil(largest).astype(int) + MARGIN
    sides = np.maximum(random.integers(size // 4, 3 * size // 4, 2, endpoint=True), needed).clip(max=size)
    columns, rows = (
        [(0, side), (side, size)] if random.random() < 0.5 else [(size - side, size), (0, size - side)]
        for side in sides
    )
    return [np.transpose([column, row]) for row in rows for column in columns]
