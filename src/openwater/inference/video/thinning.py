"""Searching only so many frames of each second."""

import math

from openwater.errors import check_number

LEAST_RATE, MOST_RATE = 0.001, 1000
ROUNDING = 0.001  # seconds; Matroska rounds times to the millisecond


class Thinning:
    """Cuts one video's time into equal intervals, and takes the first frame of each. None takes all.

    It goes by time and not by frame number, so it holds through damage and changes of frame rate.
    """

    def __init__(self, frames_per_second: float | None = None, skipped: int = 0) -> None:
        if frames_per_second is not None:
            check_number("frames_per_second", frames_per_second, LEAST_RATE, MOST_RATE)
        self.frames_per_second, self.skipped = frames_per_second, skipped
        self.interval: int | None = None

    def takes(self, seconds: float) -> bool:
        """Is asked about each frame in turn."""
        if self.frames_per_second is None:
            return True
        interval = math.floor((seconds + ROUNDING) * self.frames_per_second)
        if interval == self.interval:
            self.skipped += 1
            return False
        self.interval = interval
        return True

    def share(self, fps: float) -> float:
        """Of the frames of a video at `fps`, the part that is taken."""
        return min((self.frames_per_second or fps) / fps, 1)
