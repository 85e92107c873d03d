"""The one description of a data set. Nothing after it knows which format the files were in."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from openwater.errors import OpenwaterError, suggest

NO_CLASS = -1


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


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    frames: list[Frame]
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]  # this split's own id for each class
    labelled: bool = True

    def fingerprint(self) -> str:
        """A digest of the classes, frames and labels that is the same wherever the files are kept."""
        digest = hashlib.sha256(json.dumps(self.classes).encode())
        for frame in self.frames:
            digest.update(json.dumps([frame.name, frame.width, frame.height, len(frame.boxes)]).encode())
            for array in (frame.boxes, frame.labels, frame.ignored):
                digest.update(array.tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    splits: dict[str, Split]  # train, val and test, as far as they exist
    detection_cap: int = 100  # detections scored per image
    notes: list[str] = field(default_factory=list)  # what the user should know before relying on it

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise OpenwaterError(f"{self.name} has no '{name}' split. {suggest(name, self.splits)}")
        return self.splits[name]
