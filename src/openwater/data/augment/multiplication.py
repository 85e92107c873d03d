"""SOM, DFLM-YOLO's small object multiplication: copies of rare small objects, pasted in their own frame."""

from dataclasses import dataclass

import numpy as np

from openwater.data.classes import class_key, find_class
from openwater.data.index import NO_CLASS, Split
from openwater.data.samples import Sample
from openwater.errors import OpenwaterError

SMALL_AREA = 32**2
SMALL_AT = 640  # the long side at which an object's area is judged
ATTEMPTS = 50
MOST_COPIES = 50  # of one object, when the counts come from the data
BLACK = 8  # SeaDronesSee paints ignored regions black; JPEG leaves them just above 0

# For blending a copy into the water.
LEAST_RIM = 4  # pixels
RIM_SHARE = 0.3  # of the object's shorter side
COLOUR_TOLERANCE = 12  # grey levels, beyond the spread of the water itself
TEXTURE_RATIO = 2.0
TEXTURE_FLOOR = 2  # grey levels, so that two calm seas do not differ by their noise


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
    """`copies` maps class names to copies of each small object. Without it, the classes are balanced.

    The paper pastes a box anywhere. `blend` keeps to water like the original's, and fades the edges.
    """

    copies: dict[str, int] | None = None
    blend: bool = False

    def for_split(self, split: Split) -> "PasteCopies":
        if self.copies is None:
            totals, small = count_objects(split)
            wanted = np.where(small > 0, (totals.max() - totals) / np.maximum(small, 1), 0)
            return PasteCopies(tuple(min(round(count), MOST_COPIES) for count in wanted.tolist()), self.blend)
        named = [name for name, count in self.copies.items() if count]
        if unknown := [name for name in named if find_class(name, split.classes) == NO_CLASS]:
            raise OpenwaterError(
                f"Small object multiplication has counts for {', '.join(unknown)}, but the classes are "
                f"{', '.join(split.classes)}. augmentation=som_balanced takes its counts from the data."
            )
        copies = {class_key(name): count for name, count in self.copies.items()}
        return PasteCopies(tuple(copies.get(class_key(name), 0) for name in split.classes), self.blend)


@dataclass(frozen=True)
class PasteCopies:
    copies: tuple[int, ...]  # per class
    blend: bool = False

    def __call__(self, sample: Sample, random: np.random.Generator) -> Sample:
        image, boxes, labels = sample.image.copy(), sample.boxes, list(sample.labels)
        chosen = is_small(sample.boxes, max(image.shape[:2])) & (sample.labels >= 0)
        for number in np.flatnonzero(chosen):
            box, label = sample.boxes[number], sample.labels[number]
            others = np.delete(sample.boxes, number, 0)
            patch = BlendedPatch(sample.image, box, others) if self.blend else Patch(sample.image, box)
            for _ in range(self.copies[label]):
                corner = _free_place(image, boxes, patch, random)
                if corner is not None:
                    patch.paste(_region(image, corner, patch.size))
                    boxes = np.vstack([boxes, box + np.tile(corner - patch.start, 2)])
                    labels.append(label)
        return Sample(image, boxes, np.array(labels, np.int64))


def _region(image: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    return image[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]


class Patch:
    """The box and nothing else, pasted as it is."""

    def __init__(self, image: np.ndarray, box: np.ndarray, rim: int = 0) -> None:
        self.start = np.maximum(np.floor(box[:2]).astype(int) - rim, 0)
        self.size = np.minimum(np.ceil(box[2:]).astype(int) + rim, image.shape[1::-1]) - self.start
        self.pixels = _region(image, self.start, self.size)

    def suits(self, place: np.ndarray) -> bool:
        return True

    def paste(self, place: np.ndarray) -> None:
        place[:] = self.pixels


class BlendedPatch(Patch):
    """With a rim of the water around it, which shows what water looks like here, and fades out."""

    def __init__(self, image: np.ndarray, box: np.ndarray, others: np.ndarray) -> None:
        rim = max(round(RIM_SHARE * (box[2:] - box[:2]).min()), LEAST_RIM)
        super().__init__(image, box, rim)
        distance = self._distance(box)
        # A neighbour in the rim would come along without a label.
        is_free = np.ones_like(distance, bool)
        for other in others[((others[:, :2] < self.start + self.size) & (self.start < others[:, 2:])).all(1)]:
            is_free &= self._distance(other) > 0
        self.is_water = (distance > 0) & is_free
        self.opacity = np.where(distance > 0, (1 - distance / rim).clip(0) * is_free, 1)[..., None]
        self.water = self.pixels[self.is_water]

    def suits(self, place: np.ndarray) -> bool:
        """Shore, sky and decks differ from the water in colour or in texture."""
        if not self.water.size:
            return False
        spread, own_spread = place.std((0, 1)).mean(), self.water.std(0).mean()
        is_like = np.abs(place.mean((0, 1)) - self.water.mean(0)).max() < COLOUR_TOLERANCE + own_spread / 2
        ratio = (spread + TEXTURE_FLOOR) / (own_spread + TEXTURE_FLOOR)
        return bool(is_like and 1 / TEXTURE_RATIO < ratio < TEXTURE_RATIO)

    def paste(self, place: np.ndarray) -> None:
        tinted = self.pixels + (place[self.is_water].mean(0) - self.water.mean(0))
        place[:] = (place + self.opacity * (tinted - place)).round().clip(0, 255)

    def _distance(self, box: np.ndarray) -> np.ndarray:
        """Of each pixel's centre from `box`, (H, W)."""
        x, y = (start + np.arange(length) + 0.5 for start, length in zip(self.start, self.size, strict=True))
        across, down = np.maximum(box[0] - x, x - box[2]), np.maximum(box[1] - y, y - box[3])
        return np.maximum(across, down[:, None]).clip(0)


def _free_place(
    image: np.ndarray, taken: np.ndarray, patch: Patch, random: np.random.Generator
) -> np.ndarray | None:
    for _ in range(ATTEMPTS):
        corner = random.integers(image.shape[1::-1] - patch.size, endpoint=True)
        overlaps = ((taken[:, :2] < corner + patch.size) & (corner < taken[:, 2:])).all(1).any()
        place = _region(image, corner, patch.size)
        if not overlaps and not (place.max(2) < BLACK).any() and patch.suits(place):
            return corner
    return None
