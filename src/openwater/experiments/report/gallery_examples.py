"""Choosing what the galleries show, and cutting it out of the frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from openwater.data.images import fitted_size, read_image
from openwater.data.index import Frame, Split
from openwater.errors import OpenwaterError
from openwater.evaluation.curves import FALSE_ALARM
from openwater.evaluation.matches import Matches, Objects, list_objects
from openwater.experiments.report.analyses import Analyses, Analysis
from openwater.experiments.report.comparisons import Comparison, Entry

CLOSEST = 48  # pixels across a close-up, of which a 10 px object fills a fifth
CONTEXT = 2.5  # a close-up's side, in sides of its subject
CLOSE_UP_PIXELS, FRAME_PIXELS = 200, 560  # the most that is kept of each, across
WHOLE_FRAMES = 2


class Window(NamedTuple):
    path: Path
    left: int
    top: int
    right: int
    bottom: int
    pixels: int


class Example(NamedTuple):
    position: int  # of the frame in its split
    frame: Frame
    window: Window
    subject: str  # what it is an example of


@dataclass
class Gallery:
    split: Split
    objects: Objects
    seeds: dict[Entry, Analysis]  # the first seed of each row
    misses: list[Example] = field(default_factory=list)
    alarms: list[Example] = field(default_factory=list)
    frames: list[Example] = field(default_factory=list)

    @property
    def examples(self) -> list[Example]:
        return [*self.misses, *self.alarms, *self.frames]


def choose_examples(comparison: Comparison, analyses: Analyses, count: int) -> Gallery | None:
    seeds = {entry: found[0] for entry in comparison.drawn if (found := analyses.of(entry))}
    if not seeds or not count or comparison.folds:  # each fold has other frames
        return None
    split = analyses.splits[comparison.drawn[0].fingerprint]
    objects = list_objects(split)
    gallery = Gallery(split, objects, seeds)

    def close_ups(items: Objects | Matches, worst_first: np.ndarray) -> list[Example]:
        examples = []
        for item in _varied(worst_first, items, split, count):
            frame, box = split.frames[items.frames[item]], items.boxes[item]
            subject = f"{split.classes[items.labels[item]]}, {box[2] - box[0]:.0f}×{box[3] - box[1]:.0f} px"
            examples.append(Example(int(items.frames[item]), frame, _around(box, frame), subject))
        return examples

    missed = ~np.array([seed.shown.found(objects) for seed in seeds.values()])  # (rows, objects)
    areas = (objects.boxes[:, 2:] - objects.boxes[:, :2]).prod(1)
    missed_by = missed.sum(0)
    order = np.lexsort((-areas, -missed_by))
    gallery.misses = close_ups(objects, order[missed_by[order] > 0])

    shown = Matches(*map(np.concatenate, zip(*(seed.shown for seed in seeds.values()), strict=True)))
    alarms = shown.where(shown.outcomes == FALSE_ALARM)
    gallery.alarms = close_ups(alarms, np.argsort(-alarms.scores, kind="stable"))

    errors = np.array([np.bincount(objects.frames[row], minlength=len(split.frames)) for row in missed])
    errors += [seed.alarms for seed in seeds.values()]  # (rows, frames)
    for index in np.lexsort((-errors.sum(0), -np.ptp(errors, axis=0)))[: min(count, WHOLE_FRAMES)]:
        frame = split.frames[index]
        gallery.frames.append(Example(int(index), frame, whole_frame(frame), frame.name))
    return gallery


def _varied(order: np.ndarray, items: Objects | Matches, split: Split, count: int) -> list[int]:
    """The first `count`, one to a frame. A class of a clip comes twice only if nothing else is left."""
    chosen: dict[int, int] = {}
    seen = set()
    for allows_repeats in (False, True):
        for item in order.tolist():
            if len(chosen) == count:
                break
            index = int(items.frames[item])
            kind = (split.frames[index].clip or index, int(items.labels[item]))
            if index not in chosen and (allows_repeats or kind not in seen):
                chosen[index] = item
                seen.add(kind)
    return list(chosen.values())


def whole_frame(frame: Frame, pixels: int = FRAME_PIXELS) -> Window:
    return Window(frame.path, 0, 0, frame.width, frame.height, pixels)


def _around(box: np.ndarray, frame: Frame) -> Window:
    side = int(min(max(CONTEXT * max(box[2:] - box[:2]), CLOSEST), frame.width, frame.height))
    corner = np.clip((box[:2] + box[2:] - side) / 2, 0, [frame.width - side, frame.height - side])
    left, top = map(int, corner)
    return Window(frame.path, left, top, left + side, top + side, CLOSE_UP_PIXELS)


def cut_out_windows(galleries: Iterable[Gallery]) -> tuple[dict[Window, np.ndarray], list[str]]:
    """The pixels of each window, decoding each frame once; and why any frame could not be read."""
    wanted: dict[Path, list[Example]] = {}
    for example in (example for gallery in galleries for example in gallery.examples):
        wanted.setdefault(example.frame.path, []).append(example)
    pixels: dict[Window, np.ndarray] = {}
    problems = []
    for examples in wanted.values():
        try:
            pixels |= _cut_frame(examples[0].frame, [example.window for example in examples])
        except OpenwaterError as error:
            problems.append(str(error))
    return pixels, problems


def _cut_frame(frame: Frame, windows: Sequence[Window]) -> dict[Window, np.ndarray]:
    image = read_image(frame.path)
    if image.shape[:2] != (frame.height, frame.width):
        raise OpenwaterError(
            f"{frame.path} is no longer the {frame.width}×{frame.height} image that was scored."
        )
    pixels = {}
    for window in {*windows, whole_frame(frame, CLOSE_UP_PIXELS)}:
        crop = image[window.top : window.bottom, window.left : window.right]
        size = fitted_size(crop.shape[1], crop.shape[0], min(window.pixels, max(crop.shape[:2])))
        pixels[window] = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    return pixels
