"""Which views a frame gets. A very large one, such as an orthomosaic, is searched in pieces."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from openwater.data.images import fit, fitted_size
from openwater.data.index import Split
from openwater.data.letterbox import Placement, padded_size
from openwater.data.views import Size, View, Views, tile_spans
from openwater.models.contract import COARSEST_STRIDE

ASSUMED_FRAME_SIDE = 5456  # for weights that do not say: SeaDronesSee's largest frames
MOST_EXTRA_SHRINK = 2  # beyond that of training
LARGEST_PIECE = 1280  # in input pixels. Memory, and the cost of attention, grow with it


def frame_side_of(split: Split) -> int:
    """The long side of a split's large frames. A stray panorama among them does not set it."""
    sides = [max(frame.width, frame.height) for frame in split.frames]
    return int(np.quantile(sides, 0.95, method="higher"))


@dataclass(frozen=True)
class Framing:
    image_size: int
    views: Views
    frame_side: int | None = None  # the long side that training shrank to `image_size`; None never cuts
    fixed: Size | None = None  # the one input size that an export may have

    def needs_pieces(self, frame: Size) -> bool:
        if not self.frame_side:
            return False
        return max(frame) * self.image_size > MOST_EXTRA_SHRINK * self.frame_side * self.long_side(frame)

    def needs_only_half(self, frame: Size) -> bool:
        """Shrinking by 2, 6, 10 and so on averages squares of 2×2 pixels, which a halved frame holds."""
        width, height = fitted_size(*frame, self.long_side(frame))
        factor = frame[0] // width
        return factor % 4 == 2 and frame == (factor * width, factor * height) and not self.needs_pieces(frame)

    def views_of(self, image: np.ndarray, frame: Size | None = None) -> Iterable[View]:
        """`frame` is the true size of an `image` that has been halved."""
        frame = frame or (image.shape[1], image.shape[0])
        if self.needs_pieces(frame):
            return Pieces(self, image)
        return self.views.of(fit(image, self.long_side(frame)), frame, self.fixed)

    def long_side(self, frame: Size) -> int:
        """A frame of another shape than a fixed input shrinks to fit it."""
        if not self.fixed or self.views.tile:
            return self.image_size
        fitting = (room * max(frame) // side for room, side in zip(self.fixed, frame, strict=True))
        return max(min(self.image_size, *fitting), 1)


class Pieces:
    """In each pass, overlapping pieces at the trained scale, and the whole frame for large objects.

    A piece is cut only when its turn comes, since together they may be larger than the frame.
    """

    def __init__(self, framing: Framing, image: np.ndarray) -> None:
        assert framing.frame_side
        self.framing, self.image, self.frame = framing, image, (image.shape[1], image.shape[0])
        self.shrink = framing.frame_side / framing.image_size
        side = min(COARSEST_STRIDE * math.ceil(framing.image_size / COARSEST_STRIDE), LARGEST_PIECE)
        self.input_size = framing.fixed or (framing.views.tile or side,) * 2

    def __iter__(self) -> Iterator[View]:
        for number, (scale, flipped) in enumerate(self.framing.views.passes()):
            for region in self._regions(scale):
                yield self._piece(region, scale).in_pass(number, flipped)
            yield self._whole(scale).in_pass(number, flipped)

    def _extent(self, scale: float) -> list[int]:
        """A piece's width and height in the frame's pixels."""
        return [max(int(side * self.shrink / scale), 1) for side in self.input_size]

    def _regions(self, scale: float) -> list[tuple[int, int, int, int]]:
        columns, rows = (
            tile_spans(length, extent, self.framing.views.overlap)
            for length, extent in zip(self.frame, self._extent(scale), strict=True)
        )
        return [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]

    def _piece(self, region: tuple[int, int, int, int], scale: float) -> View:
        left, top, right, bottom = region
        pixels = self.image[top:bottom, left:right]
        for share in sorted({1, scale}, reverse=True):  # by way of the working size, as any frame goes
            size = [max(round(side * share / self.shrink), 1) for side in (right - left, bottom - top)]
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
        return View(pixels, self.input_size, Placement(region, (pixels.shape[1], pixels.shape[0])))

    def _whole(self, scale: float) -> View:
        """Shrunk this far a boat looks like a swimmer, so it counts only for what may fit in no piece."""
        framing = self.framing
        long_side = framing.views.tile or framing.long_side(self.frame)
        size = fitted_size(*self.frame, max(round(scale * long_side), 1))
        is_fixed = framing.fixed or framing.views.tile
        input_size = self.input_size if is_fixed else padded_size(*size, framing.views.margin)
        least_side = framing.views.overlap * min(self._extent(scale))
        placement = Placement((0, 0, *self.frame), size, least_side=least_side)
        return View(fit(self.image, max(size)), input_size, placement)
