"""Looking twice: a cheap pass over an input, then full resolution only where that saw something small."""

import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Detections, centres, sizes
from openwater.data.images import GREY
from openwater.data.views import SECOND_LOOK_WINDOW as WINDOW
from openwater.data.views import Size, Views, first_pass_size
from openwater.inference.merging import SAME_OBJECT, average_two_looks
from openwater.overlapping import overlapping_pairs

Detect = Callable[[Tensor], list[Detections]]  # inputs → what each shows, in its own pixels

FAINTEST_CANDIDATE = 0.02
LARGEST_CANDIDATE = 0.8 * WINDOW  # a larger object was seen well enough, and would hardly fit in a window
MARGIN = 8  # of a window around the candidates that it is for
SEAM = 2  # a box that ends this near its window's edge may be cut off, or made of two windows
GRIDS = (2, 3, 4, 6)  # windows along a side of a packed input. Each shape is compiled or captured once
MOST_COVERAGE = 0.75  # of the input, beyond which the full pass is about as cheap as packed windows


def look_twice(
    detect: Detect, images: Tensor, first_pass: float, fixed: Size | None = None
) -> list[Detections]:
    """As `detect(images)`. `first_pass` is a share of their size, and `fixed` an export's only input size."""
    inputs = images.cpu().numpy()
    shrunk, factors = _shrink(inputs, first_pass, fixed)
    firsts = (Detections(*(values.cpu() for values in found)) for found in detect(shrunk))
    return [
        _with_second_look(detect, image, first._replace(boxes=first.boxes * factors), fixed)
        for image, first in zip(inputs, firsts, strict=True)
    ]


def first_input(images: Tensor, views: Views, fixed: Size | None) -> Tensor:
    """What the network is first given of these inputs."""
    return _shrink(images.numpy(), views.first_pass, fixed)[0] if views.second_look else images


def _shrink(images: np.ndarray, first_pass: float, fixed: Size | None) -> tuple[Tensor, Tensor]:
    """The first pass's inputs, and what its boxes are multiplied by."""
    height, width = images.shape[1:3]
    padded_width, padded_height = fixed or first_pass_size((width, height), first_pass)
    size = (
        min(math.ceil(width * first_pass), padded_width),
        min(math.ceil(height * first_pass), padded_height),
    )
    shrunk = np.full((len(images), padded_height, padded_width, 3), GREY, np.uint8)
    for canvas, image in zip(shrunk, images, strict=True):
        canvas[: size[1], : size[0]] = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    return torch.from_numpy(shrunk), torch.tensor([width / size[0], height / size[1]] * 2)


def _with_second_look(detect: Detect, image: np.ndarray, first: Detections, fixed: Size | None) -> Detections:
    size = image.shape[1], image.shape[0]
    is_small = sizes(first.boxes).amax(1) < LARGEST_CANDIDATE
    order = first.scores.argsort(descending=True, stable=True)
    candidates = first.boxes[order][(is_small & (first.scores >= FAINTEST_CANDIDATE))[order]]
    if not len(candidates):
        return first
    most_windows = math.inf if fixed else MOST_COVERAGE * math.prod(size) / WINDOW**2
    windows = _place_windows(candidates, size, most_windows) if min(size) >= WINDOW else None
    if windows is None:
        (second,) = detect(torch.from_numpy(image)[None])
        return average_two_looks(first, Detections(*(values.cpu() for values in second)), is_small)
    was_seen = torch.zeros_like(is_small)
    for window in windows:
        was_seen |= _is_inside(first.boxes, window, size, MARGIN)
    return average_two_looks(first, _search_windows(detect, image, windows, fixed), was_seen)


def _place_windows(candidates: Tensor, size: Size, most: float) -> Tensor | None:
    """The corners of windows that hold every candidate, the best in their middles. None if over `most`."""
    windows: list[Tensor] = []
    last_corner = torch.tensor(size) - WINDOW
    while len(candidates):
        if len(windows) + 1 > most:
            return None
        windows.append((centres(candidates[0]) - WINDOW / 2).round().long().clamp(min=0).minimum(last_corner))
        rest = candidates[1:]
        candidates = rest[~_is_inside(rest, windows[-1], size, MARGIN)]
    return torch.stack(windows)


def _is_inside(boxes: Tensor, corners: Tensor, size: Size, margin: int) -> Tensor:
    """Whether each box lies `margin` within the window at its corner. The input's own edges cut nothing."""
    starts_inside = (boxes[:, :2] >= corners + margin) | (corners == 0)
    ends_inside = (boxes[:, 2:] <= corners + WINDOW - margin) | (corners + WINDOW == torch.tensor(size))
    return (starts_inside & ends_inside).all(1)


def _search_windows(detect: Detect, image: np.ndarray, windows: Tensor, fixed: Size | None) -> Detections:
    size, parts = (image.shape[1], image.shape[0]), []
    for numbers, packed in _pack(image, windows, fixed):
        boxes, scores, labels = (values.cpu() for values in detect(packed)[0])
        columns = packed.shape[2] // WINDOW
        cells = (centres(boxes) // WINDOW).long()
        places = cells[:, 1] * columns + cells[:, 0]
        is_in_a_cell = (cells >= 0).all(1) & (cells[:, 0] < columns) & (places < len(numbers))
        owners = numbers[places.clamp(0, len(numbers) - 1)]
        boxes = boxes + (windows[owners] - cells * WINDOW).tile(2)
        # At the input's edge a box may overhang, but not so far that another window has a part in it.
        is_whole = _is_inside(boxes, windows[owners], size, SEAM) & _is_within(boxes, size, MARGIN)
        parts.append([values[is_in_a_cell & is_whole] for values in (boxes, scores, labels, owners)])
    boxes, scores, labels, owners = (torch.cat(values) for values in zip(*parts, strict=True))
    return _once_each(Detections(boxes, scores, labels), owners)


def _is_within(boxes: Tensor, size: Size, overhang: int) -> Tensor:
    return ((boxes[:, :2] >= -overhang) & (boxes[:, 2:] <= torch.tensor(size) + overhang)).all(1)


def _pack(image: np.ndarray, windows: Tensor, fixed: Size | None) -> Iterator[tuple[Tensor, Tensor]]:
    """As many inputs as the windows need, each with the numbers of those that it holds, row by row."""
    waiting = torch.arange(len(windows))
    while len(waiting):
        grid = next((side for side in GRIDS if side**2 >= len(waiting)), GRIDS[-1])
        width, height = fixed or (grid * WINDOW, grid * WINDOW)
        columns = width // WINDOW
        numbers, waiting = waiting.tensor_split([columns * (height // WINDOW)])
        packed = np.full((1, height, width, 3), GREY, np.uint8)
        for place, (left, top) in enumerate(windows[numbers].tolist()):
            y, x = (WINDOW * cell for cell in divmod(place, columns))
            packed[0, y : y + WINDOW, x : x + WINDOW] = image[top : top + WINDOW, left : left + WINDOW]
        yield numbers, torch.from_numpy(packed)


def _once_each(found: Detections, owners: Tensor) -> Detections:
    """Windows overlap. Within one, the head has already told neighbours apart."""
    order = found.scores.argsort(descending=True, stable=True)
    found, owners = Detections(*(values[order] for values in found)), owners[order]
    better, worse, _ = overlapping_pairs(found.boxes, found.boxes, SAME_OBJECT)
    repeats = (
        (better < worse) & (owners[better] != owners[worse]) & (found.labels[better] == found.labels[worse])
    )
    is_kept = torch.ones_like(owners, dtype=torch.bool)
    for first, second in sorted(zip(better[repeats].tolist(), worse[repeats].tolist(), strict=True)):
        if is_kept[first]:
            is_kept[second] = False
    return Detections(*(values[is_kept] for values in found))
