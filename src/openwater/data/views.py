"""The inputs through which a model looks at a frame: all of it or tiles, at each scale, and mirrored."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np
from torch import Tensor

from openwater.data.images import fit, fitted_size
from openwater.data.letterbox import Placement, letterbox, padded_size
from openwater.errors import OpenwaterError, check_count, check_number, suggest
from openwater.models.contract import COARSEST_STRIDE

Size = tuple[int, int]  # width, height

LEAST_TILE = 128
LARGEST_INPUT = 8192  # a side. The activations of even the smallest model then take gigabytes
LARGEST_TILED_FRAME = 32_000
SECOND_LOOK_WINDOW = 128  # a side, at the working size
MOST_SCALES = 16
BATCH_SIZE = 16
BATCH_PIXELS = BATCH_SIZE * 672 * 672  # larger inputs come in smaller batches


class View(NamedTuple):
    pixels: np.ndarray
    input_size: Size  # with its padding
    placement: Placement

    def in_pass(self, number: int, flipped: bool) -> "View":
        pixels = cv2.flip(self.pixels, 1) if flipped else self.pixels
        return View(pixels, self.input_size, self.placement._replace(flipped=flipped, pass_number=number))


def check_input_side(key: str, side: int) -> None:
    if side > LARGEST_INPUT:
        raise OpenwaterError(f"{key} is at most {LARGEST_INPUT:,}, not {side:,}.")


@dataclass(frozen=True)
class Views:
    """conf/train.yaml explains the fields."""

    tile: int = 0
    overlap: float = 0.25
    whole_frame: bool = False
    flip: bool = False
    scales: Sequence[float] = (1,)
    margin: bool = True  # the papers' grey border around a frame; Ultralytics predicts without it
    second_look: bool = False  # in place of `scales`
    first_pass: float = 0.5

    def __post_init__(self) -> None:
        check_count("views.tile", self.tile, 0)
        check_input_side("views.tile", self.tile)
        if self.tile % COARSEST_STRIDE or 0 < self.tile < LEAST_TILE:
            raise OpenwaterError(
                f"views.tile is 0 for none, or a multiple of {COARSEST_STRIDE} from {LEAST_TILE} up, "
                f"not {self.tile}."
            )
        check_number("views.overlap", self.overlap, 0.1, 0.5)
        check_number("views.first_pass", self.first_pass, 0.2, 0.8)
        for name in ("whole_frame", "flip", "margin", "second_look"):
            if type(getattr(self, name)) is not bool:
                raise OpenwaterError(f"views.{name} is true or false, not {getattr(self, name)}.")
        if not isinstance(self.scales, list | tuple) or not self.scales:
            raise OpenwaterError(f"views.scales is a list such as [1,0.75], not {self.scales}.")
        if len(self.scales) > MOST_SCALES:
            raise OpenwaterError(f"views.scales has at most {MOST_SCALES} entries, not {len(self.scales)}.")
        for scale in self.scales:
            check_number("Each of views.scales", scale, 0.1, 1)
        object.__setattr__(self, "scales", tuple(sorted(set(self.scales), reverse=True)))

    def changed(self, changes: Any) -> "Views":
        """With those of the `changes` that are not None."""
        if not isinstance(changes, Mapping):
            raise OpenwaterError(f"views has keys of its own, as in views.tile=640, and cannot be {changes}.")
        known = [field.name for field in fields(self)]
        for key in changes.keys() - known:
            raise OpenwaterError(f"There is no key views.{key}. {suggest(key, known)}")
        return Views(**asdict(self) | {key: value for key, value in changes.items() if value is not None})

    def differences(self) -> dict[str, Any]:
        """From one pass over the whole frame."""
        unused = [] if self.tile else ["overlap", "whole_frame"]
        unused.append("scales" if self.second_look else "first_pass")
        plain = asdict(Views())
        return {
            key: value for key, value in asdict(self).items() if value != plain[key] and key not in unused
        }

    @property
    def are_merged(self) -> bool:
        """Whether a frame's detections come from tiles, or from passes other than one plain one."""
        return bool(self.differences().keys() - {"margin"})

    def check_long_side(self, key: str, side: int) -> None:
        """Refuses a size of frame that could not be looked at through these views."""
        if side > (LARGEST_TILED_FRAME if self.tile else LARGEST_INPUT):
            raise OpenwaterError(
                f"{key} is at most {LARGEST_INPUT:,}, or {LARGEST_TILED_FRAME:,} with views.tile, "
                f"not {side:,}. Very large frames are searched in pieces without it."
            )

    def passes(self) -> list[tuple[float, bool]]:
        """The scale of each pass over a frame, and whether it is mirrored."""
        scales = (1,) if self.second_look else self.scales
        return list(product(scales, [False, True] if self.flip else [False]))

    def of(self, image: np.ndarray, original: Size, fixed: Size | None = None) -> list[View]:
        """`image` is a frame of size `original`, at the working size. An export may have a `fixed` input."""
        views = []
        for number, (scale, flipped) in enumerate(self.passes()):
            scaled = image if scale == 1 else fit(image, max(round(scale * max(image.shape[:2])), 1))
            for pixels, region in self._tiles(scaled, original):
                size = pixels.shape[1], pixels.shape[0]
                input_size = (self.tile, self.tile) if self.tile else fixed or padded_size(*size, self.margin)
                views.append(View(pixels, input_size, Placement(region, size)).in_pass(number, flipped))
        return views

    def input_size(self, frame: Size, long_side: int) -> Size:
        """The one size of input that an export needs for such a frame."""
        size = (
            (self.tile, self.tile) if self.tile else padded_size(*fitted_size(*frame, long_side), self.margin)
        )
        return first_pass_size(size, self.first_pass) if self.second_look else size

    def _tiles(self, image: np.ndarray, original: Size) -> Iterator[tuple[np.ndarray, tuple[float, ...]]]:
        height, width = image.shape[:2]
        whole = (0, 0, *original)
        if not self.tile or max(width, height) <= self.tile:
            yield image, whole
            return
        rows, columns = (tile_spans(length, self.tile, self.overlap) for length in (height, width))
        for (top, bottom), (left, right) in product(rows, columns):
            region = np.multiply([left, top, right, bottom], original * 2) / ([width, height] * 2)
            yield image[top:bottom, left:right], tuple(region.tolist())
        if self.whole_frame:
            yield fit(image, self.tile), whole


def first_pass_size(size: Size, first_pass: float) -> Size:
    """Of the input that shows one of `size` at this share. It has room for a second look's window too."""
    width, height = (
        max(COARSEST_STRIDE * math.ceil(side * first_pass / COARSEST_STRIDE), SECOND_LOOK_WINDOW)
        for side in size
    )
    return width, height


def tile_spans(length: int, tile: int, overlap: float) -> list[tuple[int, int]]:
    """The fewest tiles that overlap by at least `overlap`, spread evenly."""
    spare = max(length - tile, 0)
    starts = np.linspace(0, spare, math.ceil(spare / (tile * (1 - overlap))) + 1)
    return [(round(start), min(round(start) + tile, length)) for start in starts.tolist()]


class Inputs(NamedTuple):
    images: Tensor  # (B, H, W, 3) bytes
    frames: list[int]  # which frame each shows
    placements: list[Placement]


def inputs_at_once(size: Size) -> int:
    return min(max(BATCH_PIXELS // math.prod(size), 1), BATCH_SIZE)


def batch_views(frames: Mapping[int, Iterable[View]], batch_size: int | None = None) -> Iterator[Inputs]:
    """Views batched only with others of their padded size, so that no result depends on its neighbours."""
    waiting: dict[Size, list[tuple[int, View]]] = defaultdict(list)
    for frame, views in frames.items():
        for view in views:
            waiting[view.input_size].append((frame, view))
            if len(waiting[view.input_size]) == (batch_size or inputs_at_once(view.input_size)):
                yield _as_inputs(waiting.pop(view.input_size))
    yield from map(_as_inputs, waiting.values())


def _as_inputs(rows: Sequence[tuple[int, View]]) -> Inputs:
    owners, views = zip(*rows, strict=True)
    images = letterbox([view.pixels for view in views], views[0].input_size)
    return Inputs(images, list(owners), [view.placement for view in views])
