"""Seeded sea scenes, with SeaDronesSee's classes and its skew in size and frequency."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from openwater.data.generated.cached_folder import generated_folder
from openwater.data.images import encode_image
from openwater.data.index import Frame, Split
from openwater.data.writers import write_coco_labels
from openwater.errors import check_count, check_number

FRAMES_PER_CLIP = 4
OBJECTS_PER_FRAME = 6.2
SMALLEST_OBJECT = 4  # pixels
SUBPIXEL_BITS = 4

Colour = tuple[int, int, int]
Part = tuple[np.ndarray, Colour]  # an outline in units of the object's length, pointing along +x

WHITE, DARK, SKIN = (238, 240, 240), (35, 35, 45), (228, 172, 140)


def _oval(x: float, length: float, breadth: float) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, 16, endpoint=False)
    return np.stack([x + np.cos(angles) * length / 2, np.sin(angles) * breadth / 2], axis=1)


def _hull(breadth: float) -> np.ndarray:
    side = breadth / 2
    return np.array([(-0.5, -side), (0.15, -side), (0.5, 0), (0.15, side), (-0.5, side)])


@dataclass(frozen=True)
class Kind:
    name: str
    boxes: int  # in the official validation split
    length: float  # median, in pixels at an input of 640
    parts: tuple[Part, ...]
    leaves_wake: bool = False


KINDS = (
    Kind("swimmer", 6206, 8.5, ((_oval(0, 1, 0.65), SKIN), (_oval(0.25, 0.4, 0.4), (70, 45, 30)))),
    Kind("boat", 2214, 22, ((_hull(0.42), WHITE), (_oval(-0.1, 0.4, 0.26), (110, 120, 135))), True),
    Kind("jetski", 320, 17, ((_hull(0.45), (205, 30, 60)), (_oval(-0.1, 0.45, 0.22), DARK)), True),
    Kind("life_saving_appliances", 330, 5.2, ((_oval(0, 1, 0.7), (255, 105, 15)),)),
    Kind("buoy", 560, 4.5, ((_oval(0, 1, 1), (245, 230, 40)), (_oval(0, 0.3, 0.3), DARK))),
)


@dataclass(frozen=True)
class Scenes:
    train_images: int
    val_images: int
    width: int
    height: int
    object_scale: float
    seed: int

    def __post_init__(self) -> None:
        for key, least in {"train_images": 1, "val_images": 1, "width": 16, "height": 16, "seed": 0}.items():
            check_count(f"data.{key}", getattr(self, key), least)
        check_number("data.object_scale", self.object_scale, 0.01)

    def folder(self) -> Path:
        """The scenes as a COCO folder, generated on first use."""
        return generated_folder("synthetic", repr(self), Path(__file__), self._write)

    def _write(self, folder: Path) -> None:
        classes, ids = tuple(kind.name for kind in KINDS), tuple(range(1, len(KINDS) + 1))
        for split, count in {"train": self.train_images, "val": self.val_images}.items():
            (images := folder / "images" / split).mkdir(parents=True)
            frames = [self._paint(split, index, images) for index in range(count)]
            write_coco_labels(Split(split, frames, classes, ids), folder)

    def _paint(self, split: str, index: int, folder: Path) -> Frame:
        stream, clip = int(split == "val"), index // FRAMES_PER_CLIP
        flight = np.random.default_rng([self.seed, stream, 0, clip])
        altitude, pitch = flight.uniform(10, 120), flight.uniform(20, 90)
        water = flight.uniform((15, 65, 85), (55, 115, 135))
        random = np.random.default_rng([self.seed, stream, 1, index])
        image = _sea(random, water, self.width, self.height)
        boxes, labels = _add_objects(random, image, zoom=self.object_scale * (50 / altitude) ** 0.35)
        path = folder / f"{index + 1:05}.jpg"
        path.write_bytes(encode_image(image))
        return Frame(
            id=index + 1,
            name=path.name,
            path=path,
            width=self.width,
            height=self.height,
            boxes=boxes,
            labels=labels,
            ignored=np.zeros(len(labels), bool),
            clip=f"{split}_{clip:03}",
            altitude=round(altitude, 1),
            pitch=round(pitch, 1),
        )


def _sea(random: np.random.Generator, water: np.ndarray, width: int, height: int) -> np.ndarray:
    def noise(across: int, down: int) -> np.ndarray:
        coarse = random.standard_normal((height // down + 2, width // across + 2), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    swell, ripples, sun = noise(48, 14), noise(7, 3), noise(200, 200)
    shade = random.uniform(4, 9) * swell + random.uniform(2, 6) * ripples + 5 * sun
    shade += 130 * np.clip(ripples + 0.6 * sun - random.uniform(2.4, 3.6), 0, 1)  # glint on the crests
    channels = [np.clip(shade + np.float32(level), 0, 255).astype(np.uint8) for level in water]
    return cv2.merge(channels)


def _add_objects(
    random: np.random.Generator, image: np.ndarray, zoom: float
) -> tuple[np.ndarray, np.ndarray]:
    """Paint objects that do not touch, and return their boxes and classes."""
    frame = np.array(image.shape[1::-1])
    shares = np.array([kind.boxes for kind in KINDS]) / sum(kind.boxes for kind in KINDS)
    placed: list[tuple[int, np.ndarray, np.ndarray, list[np.ndarray]]] = []
    for label in random.choice(len(KINDS), 1 + random.poisson(OBJECTS_PER_FRAME - 1), p=shares):
        kind = KINDS[label]
        length = np.clip(kind.length * zoom * random.lognormal(0, 0.25), SMALLEST_OBJECT, frame.min() / 2)
        angle = random.uniform(0, 2 * math.pi)
        pose = length * np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        centre = random.uniform(0.6 * length, frame - 0.6 * length)
        outlines = [outline @ pose + centre for outline, _ in kind.parts]
        low, high = outlines[0].min(0), outlines[0].max(0)
        if any((low < far + 2).all() and (high > near - 2).all() for _, near, far, _ in placed):
            continue
        placed.append((int(label), low, high, outlines))
        if kind.leaves_wake and random.random() < 0.6:
            _add_wake(random, image, pose, centre)
    for label, _, _, outlines in placed:  # after every wake, so that foam hides nothing
        light = random.uniform(0.85, 1)
        for outline, (_, colour) in zip(outlines, KINDS[label].parts, strict=True):
            # OpenCV puts whole coordinates at pixel centres; boxes put them at corners.
            points = np.rint((outline - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
            cv2.fillConvexPoly(image, points, [light * c for c in colour], cv2.LINE_AA, SUBPIXEL_BITS)
    boxes = np.array([np.r_[low, high] for _, low, high, _ in placed])
    return boxes.round(2), np.array([label for label, *_ in placed])


def _add_wake(random: np.random.Generator, image: np.ndarray, pose: np.ndarray, centre: np.ndarray) -> None:
    behind = random.uniform(0, 2.5, 200)
    aside = random.choice([-1, 1], 200) * (0.12 + 0.15 * behind) + random.normal(0, 0.04, 200)
    x, y = (np.stack([-0.5 - behind, aside], axis=1) @ pose + centre).astype(int).T
    seen = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
    x, y, foam = x[seen], y[seen], 0.7 - 0.2 * behind[seen, None]
    image[y, x] = image[y, x] * (1 - foam) + 255 * foam
