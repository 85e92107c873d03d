"""Drawing the galleries: the same pixels under the ground truth and under each row's detections."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from openwater.evaluation.curves import HIT
from openwater.experiments.report.analyses import Analysis
from openwater.experiments.report.chart_style import MUTED, WIDTH, Drawing, shorten
from openwater.experiments.report.gallery_examples import (
    CLOSE_UP_PIXELS,
    Example,
    Gallery,
    Window,
    whole_frame,
)

COLOURS = {"labelled": "#ffffff", "found": "#2ee6a6", "missed": "#ffd400", "false alarm": "#ff6b9d"}
GAP, LEGEND = 0.06, 0.35  # inches
LOCATOR, LARGEST_CLOSE_UP = 1.9, 1.3  # inches across
TAG_LETTER, TAG_HEIGHT = 0.052, 0.11  # inches
MOST_TAGS = 3  # in a close-up


class _Board:
    """A figure in inches from its top left. One axes is far quicker than one for each picture."""

    def __init__(self, width: float, height: float, pixels: dict[Window, np.ndarray]) -> None:
        self.pixels, self.figure = pixels, Figure((width, height + LEGEND))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height + LEGEND, 0))
        self.axes.set_axis_off()
        self.axes.set_autoscale_on(False)
        handles = [Patch(facecolor=colour, edgecolor=MUTED, label=name) for name, colour in COLOURS.items()]
        self.figure.legend(handles=handles, loc="lower center", ncols=len(handles), borderaxespad=0.1)

    def show(self, window: Window, x: float, y: float, width: float) -> None:
        """Later boxes are drawn on this picture."""
        self.window, self.corner = window, np.array([x, y])
        self.tags: list[tuple[float, float, float]] = []
        self.scale = width / (window.right - window.left)
        extent = (x, x + width, y + self.scale * (window.bottom - window.top), y)
        self.axes.imshow(self.pixels[window], extent=extent, aspect="auto", interpolation="none")

    def outline(self, boxes: np.ndarray, kind: str, tags: Sequence[str] = ()) -> None:
        low, high = np.array(self.window[1:3]), np.array(self.window[3:5])
        visible = np.flatnonzero(((boxes[:, 2:] > low) & (boxes[:, :2] < high)).all(1))
        margin = 0.015 / self.scale * np.array([-1, -1, 1, 1])  # so that the line does not hide a tiny object
        corners = (np.clip((boxes[visible] + margin).reshape(-1, 2, 2), low, high) - low) * self.scale
        placed = (corners + self.corner).reshape(-1, 4)
        shapes = placed[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        self.axes.add_collection(PolyCollection(list(shapes), fc="none", ec=COLOURS[kind], linewidths=1))
        if tags:
            for box, index in zip(placed[:MOST_TAGS], visible.tolist(), strict=False):
                self._tag(box[0], box[1], tags[index], COLOURS[kind])

    def _tag(self, x: float, y: float, text: str, colour: str) -> None:
        """Inside the picture, and only where no earlier tag is."""
        width = TAG_LETTER * len(text)
        x = min(x, self.corner[0] + (self.window.right - self.window.left) * self.scale - width)
        y = max(y - 0.015, self.corner[1] + TAG_HEIGHT)
        if not any(
            x < right and left < x + width and abs(y - at) < TAG_HEIGHT for left, right, at in self.tags
        ):
            self.tags.append((x, x + width, y))
            self.write(x + 0.01, y, text, size=6, bbox={"fc": colour, "ec": "none", "pad": 0.6})

    def write(self, x: float, y: float, text: str, size: float = 8, va: str = "bottom", **style: Any) -> None:
        self.axes.text(x, y, text, size=size, va=va, **style)


def draw_galleries(gallery: Gallery, pixels: dict[Window, np.ndarray]) -> list[Drawing]:
    how = " Each row is shown by its first seed, at the confidence of its P and R."
    kinds = (
        ("misses", "Worst misses", "The largest of the objects that most rows miss.", gallery.misses),
        (
            "false_alarms",
            "Worst false alarms",
            "The most confident. Some may be unlabelled objects.",
            gallery.alarms,
        ),
        (
            "frames",
            "The same frames across rows",
            "Where the rows' numbers of errors differ most.",
            gallery.frames,
        ),
    )
    drawings = []
    for name, title, caption, examples in kinds:
        if readable := [example for example in examples if example.window in pixels]:
            draw = _whole_frames if name == "frames" else _close_ups
            drawings.append(Drawing(name, title, caption + how, draw(gallery, readable, pixels), True))
    return drawings


def _columns(gallery: Gallery) -> list[tuple[str, Analysis | None]]:
    return [("Ground truth", None), *((entry.label, seed) for entry, seed in gallery.seeds.items())]


def _close_ups(gallery: Gallery, examples: Sequence[Example], pixels: dict[Window, np.ndarray]) -> Figure:
    columns = _columns(gallery)
    step = min((WIDTH - LOCATOR - GAP) / len(columns), LARGEST_CLOSE_UP + GAP)
    letters = int(step / 0.075)
    headings = [
        textwrap.fill(shorten(label, 3 * letters), letters, break_on_hyphens=False) for label, _ in columns
    ]
    top = 0.1 + 0.14 * max(heading.count("\n") + 1 for heading in headings)
    board = _Board(LOCATOR + GAP + step * len(columns), top + (step + 0.2) * len(examples), pixels)
    for column, heading in enumerate(headings):
        board.write(LOCATOR + GAP + (column + 0.5) * step - GAP / 2, top - 0.04, heading, ha="center")
    for line, example in enumerate(examples):
        y, frame = top + line * (step + 0.2), example.frame
        board.show(
            whole_frame(frame, CLOSE_UP_PIXELS), 0, y, min(LOCATOR, (step - GAP) * frame.width / frame.height)
        )
        board.outline(np.array([example.window[1:5]]), "labelled")
        for column, (_, seed) in enumerate(columns):
            board.show(example.window, LOCATOR + GAP + column * step, y, step - GAP)
            _annotate(board, gallery, example, seed, with_tags=True)
        text = f"{shorten(frame.name)}: {shorten(example.subject, 48)}"
        board.write(0, y + step - GAP + 0.04, text, va="top", size=7.5, color=MUTED)
    return board.figure


def _whole_frames(gallery: Gallery, examples: Sequence[Example], pixels: dict[Window, np.ndarray]) -> Figure:
    columns = _columns(gallery)
    per_line = 2 if len(columns) in (2, 4) else 3
    step, lines = WIDTH / per_line, math.ceil(len(columns) / per_line)
    heights = [(step - GAP) * example.frame.height / example.frame.width + 0.26 for example in examples]
    board, top = _Board(WIDTH, lines * sum(heights) + 0.1 * len(examples), pixels), 0.24
    for example, height in zip(examples, heights, strict=True):
        for number, (label, seed) in enumerate(columns):
            x, y = number % per_line * step, top + number // per_line * height
            board.show(example.window, x, y, step - GAP)
            summary = _annotate(board, gallery, example, seed, with_tags=False)
            board.write(x, y - 0.03, f"{shorten(label, 26)}: {summary}")
        top += lines * height + 0.1
    return board.figure


def _annotate(
    board: _Board, gallery: Gallery, example: Example, seed: Analysis | None, with_tags: bool
) -> str:
    """Draws the labels, or a row's outcomes, and returns a summary of the frame."""
    objects, classes = gallery.objects, gallery.split.classes
    own = np.flatnonzero(objects.frames == example.position)
    if seed is None:
        names = [shorten(classes[label], 12) for label in objects.labels[own]]
        board.outline(objects.boxes[own], "labelled", names if with_tags else [])
        return shorten(example.frame.name, 26)
    shown = seed.shown.where(seed.shown.frames == example.position)
    missed = np.setdiff1d(own, shown.objects)
    board.outline(objects.boxes[missed], "missed")
    for kind, chosen in (("found", shown.outcomes == HIT), ("false alarm", shown.outcomes != HIT)):
        tags = [
            f"{score:.2f}" if kind == "found" else f"{shorten(classes[label], 8)} {score:.2f}"
            for label, score in zip(shown.labels[chosen], shown.scores[chosen], strict=True)
        ]
        board.outline(shown.boxes[chosen], kind, tags if with_tags else [])
    return f"{len(missed)} missed, {seed.alarms[example.position]} false"
