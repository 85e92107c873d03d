"""Which objects a head can learn at all, and the input size and levels that follow from it.

The assigner picks an object's positive samples among the anchor points strictly inside its box.
An object that lies between them gets none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from openwater.data.images import fitted_size
from openwater.data.index import Split

SIZES = (320, 480, 640, 960, 1280, 1600, 1920)
HEADS = ((3, 4, 5), (2, 3, 4))
ACCEPTABLE = 0.05  # of objects out of reach
LARGE_SIDE = 96  # COCO's large objects, which level 5 is there for


@dataclass(frozen=True)
class Objects:
    """A split's objects, without its ignore regions."""

    boxes: np.ndarray  # (N, 4) in original pixels
    labels: np.ndarray  # (N,)
    frame_sizes: np.ndarray  # (N, 2)

    @classmethod
    def of(cls, split: Split) -> "Objects":
        counts = [len(frame.objects) for frame in split.frames]
        return cls(
            np.concatenate([frame.boxes[~frame.ignored] for frame in split.frames]),
            np.concatenate([frame.objects for frame in split.frames]),
            np.repeat([(frame.width, frame.height) for frame in split.frames], counts, axis=0),
        )

    def at(self, image_size: int) -> np.ndarray:
        """The boxes once each frame is fitted to a square input and centred in it."""
        keys = self.frame_sizes[:, 0] * 2**32 + self.frame_sizes[:, 1]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        sizes = [fitted_size(width, height, image_size) for width, height in self.frame_sizes[first].tolist()]
        fitted = np.array(sizes).reshape(-1, 2)[which]
        return self.boxes * np.tile(fitted / self.frame_sizes, 2) + np.tile((image_size - fitted) // 2, 2)


def sides(boxes: np.ndarray) -> np.ndarray:
    """The side of a square of each box's area."""
    return np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))


def unreachable(boxes: np.ndarray, levels: Sequence[int]) -> np.ndarray:
    reached = np.zeros(len(boxes), bool)
    for level in levels:
        cells = boxes / 2**level - 0.5  # anchor points are now the whole numbers
        reached |= (np.floor(cells[:, :2]) + 1 < cells[:, 2:]).all(axis=1)
    return ~reached


@dataclass(frozen=True)
class Choice:
    image_size: int
    levels: tuple[int, ...]
    unreachable: float

    def keys(self) -> str:
        return f"image_size={self.image_size} model.levels=[{','.join(map(str, self.levels))}]"


def choices(objects: Objects, image_size: int, levels: tuple[int, ...]) -> list[Choice]:
    """The chosen input and head, and the usual others. Enlarging frames adds no detail, so none does."""
    sizes = sorted({image_size, *(size for size in SIZES if size <= objects.frame_sizes.max())})
    return [
        Choice(size, head, float(unreachable(boxes, head).mean()))
        for size, boxes in zip(sizes, map(objects.at, sizes), strict=True)
        for head in dict.fromkeys((levels, *HEADS))
    ]


def advice(objects: Objects, options: list[Choice], image_size: int, levels: tuple[int, ...]) -> list[str]:
    current = next(o for o in options if (o.image_size, o.levels) == (image_size, levels))
    verdict = f"With {current.keys()}, no anchor reaches {current.unreachable:.1%} of the objects."
    if current.unreachable <= ACCEPTABLE:
        lines = [f"{verdict} That is few, so these settings suit the data."]
    else:
        lines = [f"{verdict} These teach the model nothing, unless augmentation moves or enlarges them."]
        enough = [option for option in options if option.unreachable <= ACCEPTABLE]
        for head in dict.fromkeys(option.levels for option in enough):
            best = next(option for option in enough if option.levels == head)
            lines.append(
                f"{best.keys()} leaves {best.unreachable:.1%}, with "
                f"{(best.image_size / image_size) ** 2:.1f}× the pixels."
            )
        if not enough:
            best = min(options, key=lambda option: option.unreachable)
            lines.append(
                f"The best of the usual choices, {best.keys()}, leaves {best.unreachable:.1%}. "
                "head.assigner.min_side=16 lets tiny boxes take the anchors around them."
            )
    large = float((sides(objects.at(image_size)) > LARGE_SIDE).mean())
    need = "keep level 5" if large > ACCEPTABLE else "level 5 has little to do"
    return [*lines, f"{large:.1%} of the objects are over {LARGE_SIDE} px at {image_size}, so {need}."]
