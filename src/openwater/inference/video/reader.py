"""Reading a recording, a camera or a stream. Frames are grabbed first, and converted only if wanted."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from openwater.inference.sources import Picture, Source, Unsearched
from openwater.inference.video.containers import check_container
from openwater.inference.video.mp4 import presented_seconds
from openwater.inference.video.thinning import Thinning
from openwater.inference.video.timeline import Damage, Declared, Packet, Span, Timeline

TIMEOUT = 10.0  # seconds of silence
HICCUP = 1.0  # seconds of silence after which the frames that the decoder holds count as old
ASSUMED_FPS = 25.0
# OpenCV fails alike at a bad packet and at the end, where failing takes microseconds.
FEWEST_RETRIES, MOST_RETRIES = 250, 100_000
MOST_SPANS_SHOWN = 10

# These codecs never have three zero bytes in a row but before a start code, so such a run is a hole.
START_CODE_CODECS = (b"h264", b"hevc", b"FMP4", b"mpg1", b"mpg2")
ZEROS = bytes(32)


class Video:
    """An open recording, camera or stream."""

    def __init__(self, source: Source) -> None:
        self.source, location = source, source.location
        self.capture = _open_capture(location)
        if not self.capture.isOpened():
            raise Unsearched(f"Cannot read {source}: {_why_unopened(location)}.", source.name)
        self.length = max(int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # an estimate; 0 if unknown
        self.fps = fps if 0 < (fps := self.capture.get(cv2.CAP_PROP_FPS)) <= 1000 else ASSUMED_FPS
        self.is_live = isinstance(location, int) or (isinstance(location, str) and not self.length)

    def pictures(
        self, first: int = 0, most: int | None = None, thinning: Thinning | None = None
    ) -> Iterator[Picture]:
        """Of a recording's first `most` frames, those from number `first` on. Damage is raised after them."""
        thinning = thinning or Thinning()
        for number, seconds in self.grab_frames(most):
            if thinning.takes(seconds) and number >= first:  # in this order, a resumed search takes the same
                yield Picture(self.convert(), self.source.name, number, seconds)

    def grab_frames(self, most: int | None = None) -> Iterator[tuple[int, float]]:
        """The number and seconds of each frame that decodes, which `convert` can then fetch."""
        count = 0
        try:
            with closing(self._packets()) as packets:
                timeline = self._open_timeline(packets)
                for failures in islice(self._grab_all(self.capture), most):
                    timestamp = self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                    is_key = self.capture.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")
                    if place := timeline.place(timestamp, failures, is_key):
                        yield place
                    count += 1
                if not count:
                    raise Unsearched(f"Cannot read {self.source}: no frame of it decodes.", self.source.name)
                if count != most:
                    timeline.finish()
        except OSError as error:
            message = f"Cannot read {self.source} after {count:,} frames: {error.strerror or error}."
            raise Unsearched(message, self.source.name) from error
        if any(damage := timeline.damage()):
            message = f"{self.source} is damaged or cut off. {_describe(damage)}"
            raise Unsearched(message, self.source.name, lost=damage.lost, smeared=damage.smeared)

    def _open_timeline(self, packets: Iterator[Packet]) -> Timeline:
        if not isinstance(path := self.source.location, Path):
            return Timeline(Declared(self.fps, self.length, math.inf), packets, iter(()))
        declared = Declared(self.fps, self.length, presented_seconds(path))
        return Timeline(declared, packets, check_container(path, self.fps, self.length))

    def _packets(self) -> Generator[Packet, None, None]:
        if not isinstance(self.source.location, Path):
            return
        codec = (int(self.capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
        raw = _open_capture(self.source.location, cv2.CAP_PROP_FORMAT, -1)
        try:
            for failures in self._grab_all(raw):
                is_intact = codec not in START_CODE_CODECS or not _has_hole(raw.retrieve()[1])
                is_key = bool(raw.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME))
                yield Packet(raw.get(cv2.CAP_PROP_POS_MSEC) / 1000, is_key, is_intact, failures)
        finally:
            raw.release()

    def grab_live(self) -> Iterator[datetime]:
        """When each frame arrived, until the source ends or falls silent. Bad packets are passed over."""
        # FFmpeg holds back a frame for each thread, and gives them up only when more data comes.
        held = int(self.capture.get(cv2.CAP_PROP_N_THREADS))
        arrivals: deque[datetime] = deque()
        last_seen, last_time, last_wait = time.monotonic(), datetime.now(UTC), math.inf
        for _ in self._grab_all(self.capture):
            wait, last_seen = time.monotonic() - last_seen, time.monotonic()
            if wait > max(HICCUP, 10 * last_wait):
                arrivals.extend([last_time] * (held - len(arrivals)))
            last_time, last_wait = datetime.now(UTC), wait
            yield arrivals.popleft() if arrivals else last_time

    def _grab_all(self, capture: cv2.VideoCapture) -> Iterator[int]:
        """Grabs each frame or packet, and gives the number of failures before it."""
        patience = math.inf if isinstance(self.source.location, Path) else 0.99 * TIMEOUT
        remaining, failures, deadline = self.length, 0, time.monotonic() + patience
        while failures < FEWEST_RETRIES + min(max(remaining, 0), MOST_RETRIES):
            is_grabbed = capture.grab()
            if time.monotonic() > deadline:  # even if it succeeded: a timeout flushes out an old frame
                return
            if is_grabbed:
                yield failures
                remaining, failures, deadline = remaining - 1 - failures, 0, time.monotonic() + patience
            else:
                failures += 1

    def convert(self) -> np.ndarray:
        """The frame last grabbed, as RGB bytes."""
        is_read, image = self.capture.retrieve()
        if not is_read:
            raise Unsearched(f"Cannot read {self.source}: its frames cannot be converted.", self.source.name)
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self.capture.release()


def _open_capture(location: Path | str | int, *properties: int) -> cv2.VideoCapture:
    # Both libraries would print a failing URL, password and all.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    if isinstance(location, int):
        return cv2.VideoCapture(location)
    limit = round(1000 * TIMEOUT)
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
    # FFmpeg would read a relative name with a colon as a protocol.
    address = str(location.absolute()) if isinstance(location, Path) else location
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, [*timeouts, *properties])


def _why_unopened(location: Path | str | int) -> str:
    if not isinstance(location, Path):
        return "no video came"
    try:
        location.open("rb").close()
    except OSError as error:
        return str(error.strerror)
    return "it is damaged, or not an image or video"


def _has_hole(packet: np.ndarray | None) -> bool:
    data = b"" if packet is None else packet.tobytes()
    start = data.find(ZEROS)
    return start >= 0 and re.match(rb"\0*+[^\x01]", data[start:]) is not None


def _describe(damage: Damage) -> str:
    sentences = []
    if damage.lost:
        sentences.append(f"Not searched: {_list_spans(damage.lost)}.")
    if damage.smeared:
        sentences.append(f"The picture may be smeared: {_list_spans(damage.smeared)}.")
    return " ".join(sentences)


def _list_spans(spans: list[Span]) -> str:
    shown = [
        f"{start:.2f} to {end:.2f} s" if math.isfinite(end) else f"all after {start:.2f} s"
        for start, end in spans[:MOST_SPANS_SHOWN]
    ]
    if len(spans) > MOST_SPANS_SHOWN:
        shown.append(f"and {len(spans) - MOST_SPANS_SHOWN:,} more spans")
    return ", ".join(shown)
