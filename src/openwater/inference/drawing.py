"""Detections drawn so that an object of ten pixels can be found in a 4K frame, and is not painted over."""

from collections.abc import Sequence

import cv2
import numpy as np

# Bright against water, in RGB.
COLOURS = [(255, 64, 64), (255, 214, 0), (255, 96, 255), (64, 255, 128), (255, 150, 40), (255, 255, 255)]
BLACK = (0, 0, 0)
FONT = cv2.FONT_HERSHEY_SIMPLEX
SMALLEST_MARK = 1 / 40  # of the frame's longer side
LONGEST_SIDE = 8192  # marks grow no further, since a larger picture is viewed a part at a time


def annotate(canvas: np.ndarray, boxes: np.ndarray, labels: np.ndarray, captions: Sequence[str]) -> None:
    """Draws a frame around each box. A small box gets a thin frame and a wide ring."""
    longer = min(max(canvas.shape[:2]), LONGEST_SIDE)
    line, radius = max(round(longer / 960), 1), round(SMALLEST_MARK * longer / 2)
    corners = np.hstack([np.floor(boxes[:, :2]) - line, np.ceil(boxes[:, 2:]) + line - 1]).astype(int)
    are_small = (corners[:, 2:] - corners[:, :2]).max(1) < 1.4 * radius
    insides = [np.s_[max(y0 + 1, 0) : y1, max(x0 + 1, 0) : x1] for x0, y0, x1, y1 in corners[are_small]]
    originals = [canvas[inside].copy() for inside in insides]
    marks = list(zip(corners.tolist(), are_small, labels, captions, strict=True))
    for (left, top, right, bottom), is_small, label, caption in reversed(marks):  # the best end up on top
        colour = COLOURS[label % len(COLOURS)]
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, 1 if is_small else line)
        if is_small:
            x, y = (left + right) // 2, (top + bottom) // 2
            cv2.circle(canvas, (x, y), radius, colour, line, cv2.LINE_AA)
            left, top, bottom = x - radius, y - radius, y + radius
        _write(canvas, caption, left, (top - line, bottom + line), colour)
    # In a group of swimmers, one's caption would hide the next.
    for inside, original in zip(insides, originals, strict=True):
        canvas[inside] = original


def _write(canvas: np.ndarray, text: str, left: int, rows: tuple[int, int], colour: tuple[int, ...]) -> None:
    """Above the first of `rows`, or below the second where the frame ends."""
    scale = max(min(max(canvas.shape[:2]), LONGEST_SIDE) / 3600, 0.35)
    weight = max(round(1.5 * scale), 1)
    (width, height), descent = cv2.getTextSize(text, FONT, scale, weight)
    left = max(min(left, canvas.shape[1] - width), 0)
    top = rows[0] - height - descent if rows[0] >= height + descent else rows[1]
    cv2.rectangle(canvas, (left, top), (left + width, top + height + descent), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left, top + height), FONT, scale, BLACK, weight, cv2.LINE_AA)
