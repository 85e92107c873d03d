"""Large frames in a form from which a crop reads only its own part.

A frame is one JPEG with a restart marker after every segment of 32×8 pixels. Segments decode independently,
so those that a window touches can be joined into a smaller JPEG, which gives the very same pixels.
"""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

UNIT = 8  # the side of JPEG's own blocks
SEGMENT = 32  # narrower ones waste fewer pixels at a window's sides, but each costs six bytes
ENCODING = [
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    # No chroma subsampling: a life jacket is a few pixels.
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
    *(cv2.IMWRITE_JPEG_RST_INTERVAL, SEGMENT // UNIT),
]
# A marker is 0xFF and one of these. Restarts count from 0 to 7 and round again.
START_OF_FRAME, START_OF_SCAN, FIRST_RESTART, END_OF_IMAGE = 0xC0, 0xDA, 0xD0, 0xD9


@dataclass(frozen=True)
class PackedImage:
    """Two chunks of bytes: the JPEG and where its segments start, or the JPEG's pixels and nothing."""

    shape: tuple[int, ...]  # (H, W, 3)
    chunk: Callable[[int], np.ndarray]

    @classmethod
    def of(cls, image: np.ndarray, keep_decoded: bool = False) -> "PackedImage":
        """With `keep_decoded`, the same pixels take about eight times the room, and no time to read."""
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(image, 0, 0, 0, -width % SEGMENT, cv2.BORDER_REPLICATE)
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(padded, cv2.COLOR_RGB2BGR), ENCODING)[1]
        if keep_decoded:
            chunks = [_decode(jpeg)[:height, :width].copy(), np.empty(0, np.uint8)]
        else:
            chunks = [jpeg, _segment_starts(jpeg).view(np.uint8)]
        return cls(image.shape, chunks.__getitem__)

    def blocks(self) -> list[np.ndarray]:
        return [self.chunk(0), self.chunk(1)]

    def window(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        if not self.chunk(1).size:
            return self.chunk(0).reshape(self.shape)[top : top + height, left : left + width]
        rows = np.arange(top // UNIT, math.ceil((top + height) / UNIT))
        columns = np.arange(left // SEGMENT, math.ceil((left + width) / SEGMENT))
        return _decode(self._join_segments(rows, columns))[top % UNIT :, left % SEGMENT :][:height, :width]

    def _join_segments(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        jpeg, starts = self.chunk(0), self.chunk(1).view(np.uint32)
        numbers = rows[:, None] * math.ceil(self.shape[1] / SEGMENT) + columns
        first, stop = starts[numbers], starts[numbers + 1]
        header = bytearray(jpeg[: starts[0]])
        size_field = header.index(bytes([0xFF, START_OF_FRAME])) + 5
        struct.pack_into(">HH", header, size_field, len(rows) * UNIT, len(columns) * SEGMENT)
        runs = [jpeg.data[a:b] for a, b in zip(first[:, 0].tolist(), stop[:, -1].tolist(), strict=True)]
        joined = np.frombuffer(header + b"".join(runs), np.uint8)
        markers = len(header) + (stop - first).cumsum() - 1  # each segment ends with one
        joined[markers] = FIRST_RESTART + np.arange(len(markers)) % 8
        joined[-1] = END_OF_IMAGE
        return joined


def _segment_starts(jpeg: np.ndarray) -> np.ndarray:
    """And, last, the end of the file."""
    marks = np.flatnonzero(jpeg == 0xFF)
    scan = marks[jpeg[marks + 1] == START_OF_SCAN][0]
    first = scan + 2 + int.from_bytes(jpeg[scan + 2 : scan + 4].tobytes())
    ends = marks[(marks >= first) & (jpeg[marks + 1] != 0)] + 2  # a 0xFF that is data has a 0 after it
    return np.append(first, ends).astype(np.uint32)


def _decode(jpeg: np.ndarray) -> np.ndarray:
    pixels = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
    assert pixels is not None
    return pixels
