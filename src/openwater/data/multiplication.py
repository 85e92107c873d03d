"""SOM, DFLM-YOLO's small object multiplication: copies of rare small objects, pasted in their own frame."""

from dataclasses import dataclass

import numpy as np

from openwater.data.index import Split
from openwater.data.samples import Sample
from openwater.errors import OpenwaterError

SMALL_AREA = 32**2
SMALL_AT = 640  # the long side at which an object's area is judged
ATTEMPTS = 50
MOST_COPIES = 50  # of one object, when the counts come from the data
BLACK = 8  # SeaDronesSee paints ignored regions black; JPEG leaves them just above 0


def is_small(boxes: np.ndarray, long_side: int) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1) * (SMALL_AT / long_side) ** 2 < SMALL_AREA


def count_objects(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """How many objects each class has, and how many of them are small."""
    totals, small = np.zeros((2, len(split.classes)), np.int64)
    for frame in split.frames:
        boxes, labels = frame.boxes[~frame.ignored], frame.labels[~frame.ignored]
        np.add.at(totals, labels, 1)
        np.add.at(small, labels[is_small(boxes, max(frame.width, frame.height))], 1)
    return totals, small


@dataclass
class SmallObjectMultiplication:
    """`copies` maps class names to copies of each small object. Without it, the classes are balanced."""

    copies: dict[str, int] | None = None

    def for_split(self, split: Split) -> "PasteCopies":
        if self.copies is None:
            totals, small = count_objects(split)
            wanted = np.where(small > 0, (totals.max() - totals) / np.maximum(small, 1), 0)
            return PasteCopies(tuple(min(round(count), MOST_COPIES) for count in wanted.tolist()))
        if unknown := [name for name, count in self.copies.items() if count and name not in split.classes]:
            raise OpenwaterError(
                f"Small object multiplication has counts for {', '.join(unknown)}, but the classes are "
                f"{', '.join(split.classes)}. augmentation=som_balanced takes its counts from the data."
            )
        return PasteCopies(tuple(self.copies.get(name, 0) for name in split.classes))


@dataclass(frozen=True)
class PasteCopies:
    copies: tuple[int, ...]  # per class

    def __call__(self, sample: Sample, random: np.random.Generator) -> Sample:
        image, boxes, labels = sample.image.copy(), sample.boxes, list(sample.labels)
        frame_size = np.array(image.shape[1::-1])
        chosen = is_small(sample.boxes, frame_size.max()) & (sample.labels >= 0)
        for box, label in zip(sample.boxes[chosen], sample.labels[chosen], strict=True):
            start, stop = np.floor(box[:2]).astype(int), np.minimum(np.ceil(box[2:]).astype(int), frame_size)
            patch = sample.image[start[1] : stop[1], start[0] : stop[0]]
            for _ in range(self.copies[label]):
                corner = _free_place(image, boxes, stop - start, random)
                if corner is not None:
                    _window(image, corner, stop - start)[:] = patch
                    boxes = np.vstack([boxes, box + np.tile(corner - start, 2)])
                    labels.append(label)
        return Sample(image, boxes, np.array(labels, np.int64))


def _window(image: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    return image[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]


def _free_place(
    image: np.ndarray, taken: np.ndarray, size: np.ndarray, random: np.random.Generator
) -> np.ndarray | None:
    for _ in range(ATTEMPTS):
        corner = random.integers(image.shape[1::-1] - size, endpoint=True)
        overlaps = ((taken[:, :2] < corner + size) & (corner < taken[:, 2:])).all(1).any()
        if not overlaps and not (_window(image, corner, size).max(2) < BLACK).any():
            return corner
    return None
