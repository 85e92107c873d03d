"""Placing frames in a training image: mosaic, zoom and shift in one pass.

The papers paste four frames on a double-size canvas and warp that. Warping each frame straight into
its part of the output gives the same picture without the canvas.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from openwater.data.images import GREY
from openwater.data.samples import IGNORE, Sample

MIN_SIDE = 2
MAX_ASPECT = 100
MIN_VISIBLE = 0.1


def mosaic_corners(tiles: Sequence[Sample], point: np.ndarray) -> list[np.ndarray]:
    """The top-left corners at which four tiles touch `point`, one from each quadrant."""
    reaches = [(1, 1), (0, 1), (1, 0), (0, 0)]
    return [
        point - np.multiply(reach, tile.image.shape[1::-1])
        for tile, reach in zip(tiles, reaches, strict=True)
    ]


def compose_tiles(
    tiles: Sequence[Sample],
    corners: Sequence[np.ndarray],
    canvas: int,
    zoom: float,
    centre: np.ndarray,
    size: int,
) -> Sample:
    """A `size` square view of tiles on a `canvas` square, zoomed, with the canvas's middle at `centre`."""
    image = np.full((size, size, 3), GREY, np.uint8)
    origin = centre - zoom * canvas / 2
    low, high = np.maximum(origin, 0), np.minimum(origin + zoom * canvas, size)
    boxes, labels = [], []
    for tile, corner in zip(tiles, corners, strict=True):
        shift = origin + zoom * corner
        start = np.maximum(shift, low).round().astype(int)
        stop = np.minimum(shift + zoom * np.array(tile.image.shape[1::-1]), high).round().astype(int)
        if (stop > start).all():
            x, y = shift - start + (zoom - 1) / 2  # OpenCV puts pixel centres at whole numbers
            cv2.warpAffine(
                tile.image,
                np.array([[zoom, 0, x], [0, zoom, y]]),
                tuple(stop - start),
                dst=image[start[1] : stop[1], start[0] : stop[0]],
                borderMode=cv2.BORDER_REPLICATE,
            )
        moved = tile.boxes.reshape(-1, 2, 2) * zoom + shift
        clipped = moved.clip(start, np.maximum(stop, start))
        kept = _is_usable(moved, clipped, tile.labels)
        boxes.append(clipped[kept].reshape(-1, 4))
        labels.append(tile.labels[kept])
    return Sample(image, np.concatenate(boxes, dtype=np.float32), np.concatenate(labels))


def _is_usable(whole: np.ndarray, clipped: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sides = clipped[:, 1] - clipped[:, 0]
    short, long = sides.min(1), sides.max(1)
    is_visible = short * long > MIN_VISIBLE * (whole[:, 1] - whole[:, 0]).prod(1)
    return np.where(
        labels == IGNORE, short > 0, (short > MIN_SIDE) & (long < MAX_ASPECT * short) & is_visible
    )
