"""Detections drawn so that an object of ten pixels can be found in a 4K frame, and is not painted over."""

from collections.abc import Sequence

import cv2
import numpy as np

# Bright against water, in RGB.
COLOURS = [(255, 64, 64), (255, 214, 0), (255, 96, 255), (64, 255, 128), (255, 150, 40), (255, 255, 255)]
BLACK = (0, 0, 0)
FONT = cv2.FONT_HERSHEY_SIMPLEX
SMALLEST_MARK = 1 / 40  # of the frame's longer side


def annotate(image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, captions: Sequence[str]) -> np.ndarray:
    """A copy with a frame around each box. A small box gets a thin frame and a wide ring."""
    canvas = image.copy()
    longer = max(image.shape[:2])
    line = max(round(longer / 960), 1)
    marks = list(zip(boxes, labels, captions, strict=True))
    small = []
    for box, label, caption in reversed(marks):  # the best end up on top
        colour = COLOURS[label % len(COLOURS)]
        left, top = (np.floor(box[:2]).astype(int) - line).tolist()
        right, bottom = (np.ceil(box[2:]).astype(int) + line - 1).tolist()
        radius = round(SMALLEST_MARK * longer / 2)
        is_small = max(right - left, bottom - top) < 1.4 * radius
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, 1 if is_small else line)
        if is_small:
            small.append(np.s_[max(top + 1, 0) : bottom, max(left + 1, 0) : right])
            x, y = (left + right) // 2, (top + bottom) // 2
            cv2.circle(canvas, (x, y), radius, colour, line, cv2.LINE_AA)
            left, top, bottom = x - radius, y - radius, y + radius
        _write(canvas, caption, left, (top - line, bottom + line), colour)
    for region in small:  # in a group of swimmers, one's caption would hide the next
        canvas[region] = image[region]
    return canvas


def _write(canvas: np.ndarray, text: str, left: int, rows: tuple[int, int], colour: tuple[int, ...]) -> None:
    """Above the first of `rows`, or below the second where the frame ends."""
    scale = max(max(canvas.shape[:2]) / 3600, 0.35)
    weight = max(round(1.5 * scale), 1)
    (width, height), descent = cv2.getTextSize(text, FONT, scale, weight)
    left = max(min(left, canvas.shape[1] - width), 0)
    top = rows[0] - height - descent if rows[0] >= height + descent else rows[1]
    cv2.rectangle(canvas, (left, top), (left + width, top + height + descent), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left, top + height), FONT, scale, BLACK, weight, cv2.LINE_AA)
