"""The one description of a data set. Nothing after it knows which format the files were in."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from openwater.errors import OpenwaterError, suggest

NO_CLASS = -1


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """One image and its labels, in original pixels after any EXIF rotation."""

    id: int  # the data set's own, as a submission needs it
    name: str  # relative to its split, with forward slashes
    path: Path
    width: int
    height: int
    boxes: np.ndarray  # (N, 4) float64
    labels: np.ndarray  # (N,) int64 class indices; NO_CLASS for a region that is ignored for every class
    ignored: np.ndarray  # (N,) bool: neither object nor background
    clip: str | None = None
    altitude: float | None = None  # metres
    pitch: float | None = None  # degrees; 90 is straight down
    label_file: Path | None = None
    stated_areas: np.ndarray | None = None  # (N,) float64, if the labels give any that is not its box's

    @property
    def areas(self) -> np.ndarray:
        """What puts each box in a size bin. For a mask's box, COCO states the mask's."""
        return box_areas(self.boxes) if self.stated_areas is None else self.stated_areas

    @property
    def objects(self) -> np.ndarray:
        """The class of each box that is not ignored."""
        return self.labels[~self.ignored]


@dataclass(frozen=True, slots=True)
class LabelledClass:
    """A class as the label files have it, before `data.classes`."""

    name: str
    category_id: int
    label: int  # the index of the class that it became, or NO_CLASS


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    frames: list[Frame]
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]  # this split's own id for each class
    labelled: bool = True
    labelled_as: tuple[LabelledClass, ...] = ()  # empty unless its classes were mapped
    is_single_class: bool = False  # any object counts as its one class, whatever a model calls it

    def class_counts(self) -> np.ndarray:
        """The number of objects of each class."""
        labels = np.concatenate([np.empty(0, np.int64), *(frame.objects for frame in self.frames)])
        return np.bincount(labels, minlength=len(self.classes))

    def fingerprint(self) -> str:
        """A digest of the classes, frames and labels that is the same wherever the files are kept."""
        digest = hashlib.sha256(json.dumps(self.classes).encode())
        for frame in self.frames:
            digest.update(json.dumps([frame.name, frame.width, frame.height, len(frame.boxes)]).encode())
            for array in (frame.boxes, frame.labels, frame.ignored):
                digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def with_fields_of(self, twin: "Split", *names: str) -> "Split":
        """With what a split of the same fingerprint knows of each frame, which that digest leaves out."""
        frames = [
            replace(own, **{name: getattr(other, name) for name in names})
            for own, other in zip(self.frames, twin.frames, strict=True)
        ]
        return replace(self, frames=frames)


@dataclass(frozen=True, slots=True)
class Repair:
    """A box that was changed or dropped on reading."""

    file: Path | None
    place: str  # its line or annotation
    image: str
    action: str
    box: tuple[float, float, float, float]  # before the repair


@dataclass(frozen=True, slots=True)
class Overlap:
    """An image or a clip that more than one split has."""

    kind: str  # "image" or "clip"
    name: str
    frames: dict[str, int]  # how many each split has of it


@dataclass(frozen=True, slots=True)
class Fold:
    """Which part of a cross-validation is val."""

    index: int
    count: int
    division: str  # a digest that its other folds share


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    splits: dict[str, Split]  # train, val and test, as far as they exist
    detection_cap: int = 100  # detections scored per image
    notes: list[str] = field(default_factory=list)  # what the user should know before relying on it
    repairs: list[Repair] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    has_drawn_val: bool = False  # the files name no val, or it was divided anew
    format: str = ""  # of the files, for display alone
    folders: tuple[Path, ...] = ()  # the user's, which nothing may be written into
    fold: Fold | None = None

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise OpenwaterError(f"{self.name} has no '{name}' split. {suggest(name, self.splits)}")
        return self.splits[name]

    def with_frames(self, frames: Iterable[Frame]) -> "Dataset":
        """A copy with a replacement for each frame, given split after split."""
        rest = iter(frames)
        splits = {
            name: replace(s, frames=list(islice(rest, len(s.frames)))) for name, s in self.splits.items()
        }
        return replace(self, splits=splits)

    def check_output(self, output: Path) -> None:
        for folder in self.folders:
            if output.resolve().is_relative_to(folder.resolve()):
                raise OpenwaterError(
                    f"output={output} is inside {folder}, and nothing is written among the data. "
                    "Choose an output= outside it."
                )
