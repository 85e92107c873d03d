"""The share of objects that one job's head cannot learn, as its training will show them, and what helps.

It asks the head's own assigner about a fixed number of objects, so it takes as long on any data set.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

import numpy as np
import torch

from openwater.data.augment.crops import Crops
from openwater.data.augment.mosaic import MIN_SIDE
from openwater.data.augment.pipeline import Augmentation
from openwater.data.index import Split
from openwater.inspection.reach import ACCEPTABLE, SIZES, Objects, sides
from openwater.models.contract import Channels, Head
from openwater.models.detector import Detector
from openwater.models.heads.anchored import AnchoredHead
from openwater.models.heads.dual import DualYoloHead
from openwater.models.losses.anchors import Grid
from openwater.models.losses.assigner import TaskAlignedAssigner, TinyObjectAssigner
from openwater.models.losses.matching import MaxIoUAssigner

FRAMES, OBJECTS = 1000, 2000  # that are drawn
LARGER_SIZES = (*SIZES, 2560, 3840, 5120)
FINEST_USUAL_LEVEL = 2


@dataclass(frozen=True)
class Presentation:
    """How training sizes and places objects. With `crops`, `frame_size` is the working size."""

    image_size: int
    frame_size: int
    augmentation: Augmentation
    crops: Crops | None

    def boxes(self, objects: Objects) -> np.ndarray:
        """Each object as it might lie in a training image."""
        random, boxes, own = np.random.default_rng(0), objects.at(self.frame_size), self.augmentation
        if not (self.crops or own.mosaic or own.scale or own.translate):
            return boxes
        zooms = np.array([(self.crops or own).draw_zoom(random) for _ in boxes])
        extents = ((boxes[:, 2:] - boxes[:, :2]) * zooms[:, None]).clip(max=self.image_size)
        corners = random.random(extents.shape) * (self.image_size - extents)
        return np.hstack([corners, corners + extents])

    def resized(self, frame_size: int) -> "Presentation":
        return replace(self, frame_size=frame_size, image_size=self.image_size if self.crops else frame_size)


@dataclass(frozen=True)
class Reach:
    unreachable: float  # the share of the objects, which includes the next
    too_thin: float  # that augmentation leaves out of the labels
    fixes: dict[str, float]  # keys → the share that they leave, best first

    def describe(self) -> str:
        text = f"no anchor reaches {self.unreachable:.1%} of the objects, at the sizes that training shows"
        if self.unreachable <= ACCEPTABLE:
            return f"{text}."
        text += ", and these teach the model nothing."
        if self.too_thin > ACCEPTABLE:
            text += f" {self.too_thin:.1%} are at most {MIN_SIDE} px across, which is too thin to train on."
        if not self.fixes:
            return f"{text} No usual setting helps, so check the units of the labels with openwater inspect."
        return f"{text} {'; '.join(f'{keys} leaves {share:.1%}' for keys, share in self.fixes.items())}."


def measure_reach(detector: Detector, split: Split, presentation: Presentation) -> Reach | None:
    """None for a head that does not say what it reaches."""
    head = detector.head.one_to_many if isinstance(detector.head, DualYoloHead) else detector.head
    objects, levels = draw_objects(split), sorted(cast(Channels, detector.neck.channels))
    boxes, size = presentation.boxes(objects), presentation.image_size
    if (share := _share_unreachable(head, levels, size, boxes, objects.labels)) is None:
        return None
    too_thin = float(_is_too_thin(boxes).mean())
    if share <= ACCEPTABLE:
        return Reach(share, too_thin, {})

    shares = {
        keys: _share_unreachable(other, levels, size, boxes, objects.labels)
        for keys, other in _other_heads(head, boxes)
    }
    # A head with anchor boxes for each level would need others too.
    if levels[0] > FINEST_USUAL_LEVEL and not isinstance(head, AnchoredHead):
        finer = [level - 1 for level in levels]
        keys = f"model.levels=[{','.join(map(str, finer))}]"
        shares[keys] = _share_unreachable(head, finer, size, boxes, objects.labels)
    shares |= _larger_input(head, levels, objects, presentation)
    helpful = {keys: left for keys, left in shares.items() if left is not None and left < 0.9 * share}
    return Reach(share, too_thin, dict(sorted(helpful.items(), key=lambda fix: fix[1])))


def draw_objects(split: Split) -> Objects:
    """The same number from any split, with repeats, since each is then placed anew."""
    random = np.random.default_rng(0)
    shuffled = (split.frames[index] for index in random.permutation(len(split.frames)))
    frames = list(islice((frame for frame in shuffled if len(frame.objects)), FRAMES))
    found = Objects.of(replace(split, frames=frames))
    drawn = np.resize(random.permutation(len(found.labels)), OBJECTS)
    return Objects(found.boxes[drawn], found.labels[drawn], found.frame_sizes[drawn])


def _is_too_thin(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).min(1) <= MIN_SIDE


def _share_unreachable(
    head: Head, levels: list[int], image_size: int, boxes: np.ndarray, labels: np.ndarray
) -> float | None:
    grids = [Grid(2**level, *[-(-image_size // 2**level)] * 2) for level in levels]
    is_reached = head.reaches(torch.from_numpy(boxes).float(), torch.from_numpy(labels), grids)
    return None if is_reached is None else float((~is_reached.numpy() | _is_too_thin(boxes)).mean())


def _other_heads(head: Head, boxes: np.ndarray) -> Iterator[tuple[str, Head]]:
    """Changes to the head's assignment, by their keys."""
    assigner = getattr(head, "assigner", None)
    other = copy.deepcopy(head)
    if isinstance(other, AnchoredHead):
        other.anchors = torch.tensor(_typical_sizes(boxes, other.anchors.shape[:2].numel())).view_as(
            other.anchors
        )
        yield f"head.anchors={other.anchors.tolist()}".replace(" ", ""), other
    elif (
        isinstance(assigner, TaskAlignedAssigner)
        and type(assigner).__module__ == TinyObjectAssigner.__module__
    ):
        vars(other)["assigner"] = TinyObjectAssigner(min_side=assigner.min_side)
        yield "assigner=tiny", other
    elif isinstance(assigner, MaxIoUAssigner):
        vars(other)["assigner"] = replace(assigner, least_iou=0)
        yield "head.assigner.least_iou=0", other


def _typical_sizes(boxes: np.ndarray, count: int) -> np.ndarray:
    """The median width and height, in whole pixels, of `count` equal groups of boxes from the smallest."""
    groups = np.array_split((boxes[:, 2:] - boxes[:, :2])[sides(boxes).argsort()], count)
    return np.ceil([np.median(group, axis=0) for group in groups]).astype(int)


def _larger_input(
    head: Head, levels: list[int], objects: Objects, presentation: Presentation
) -> dict[str, float | None]:
    """The first size that is enough, or else the last. Enlarging frames adds no detail, so none does."""
    key, found = "working_size" if presentation.crops else "image_size", {}
    for size in LARGER_SIZES:
        if presentation.frame_size < size <= objects.frame_sizes.max():
            larger = presentation.resized(size)
            share = _share_unreachable(head, levels, larger.image_size, larger.boxes(objects), objects.labels)
            found = {f"{key}={size}": share}
            if share is not None and share <= ACCEPTABLE:
                break
    return found
