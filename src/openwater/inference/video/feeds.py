"""A video's frames, decoded on another thread while the network works."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

from openwater.errors import OpenwaterError
from openwater.inference.sources import Picture, Unsearched
from openwater.inference.video.reader import Video
from openwater.inference.video.thinning import Thinning

log = logging.getLogger(__name__)


READ_AHEAD = 4
FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0  # seconds


def recorded[Item](
    video: Video, prepare: Callable[[Picture], Item], first: int, most: int | None, thinning: Thinning | None
) -> Generator[Item, None, None]:
    """The frames of `Video.pictures`. The decoder waits for its consumer."""

    def frames(_: threading.Event) -> Iterator[Item]:
        try:
            yield from map(prepare, video.pictures(first, most, thinning))
        finally:
            video.close()

    return _in_background(frames, drop_stale=False)


def live(
    video: Video, give_up_after: float | None, first: int, thinning: Thinning | None = None
) -> Generator[Picture, None, None]:
    """Always the newest frame. A lost source is opened again, for up to `give_up_after` seconds."""

    def frames(stop: threading.Event) -> Iterator[Picture]:
        current: Video | None = video
        number, last_seen, delay = first, time.monotonic(), FIRST_RETRY
        while True:
            if current:
                try:
                    for arrival in current.grab_live():
                        if not thinning or thinning.takes(arrival.timestamp()):
                            yield Picture(current.convert(), video.source.name, number, time=arrival)
                        elif stop.is_set():
                            return
                        number, last_seen, delay = number + 1, time.monotonic(), FIRST_RETRY
                finally:
                    current.close()
            if give_up_after is not None and time.monotonic() - last_seen >= give_up_after:
                raise Unsearched(
                    f"Lost {video.source}, and gave up after {give_up_after} s.", video.source.name
                )
            if delay == FIRST_RETRY and not stop.is_set():
                log.warning(f"Lost {video.source}. Reconnecting.")
            if stop.wait(delay):
                return
            delay = min(2 * delay, LONGEST_RETRY)
            try:
                current = Video(video.source)
            except OpenwaterError:
                current = None

    return _in_background(frames, drop_stale=True)


def _in_background[Item](
    produce: Callable[[threading.Event], Iterator[Item]], drop_stale: bool
) -> Generator[Item, None, None]:
    waiting: deque[Item] = deque(maxlen=1 if drop_stale else None)
    changed, stop = threading.Condition(), threading.Event()
    ending: list[Exception | None] = []

    def work() -> None:
        failure = None
        try:
            for item in produce(stop):
                with changed:
                    waiting.append(item)
                    changed.notify_all()
                    changed.wait_for(lambda: len(waiting) < READ_AHEAD or stop.is_set())
                if stop.is_set():
                    break
        except Exception as error:  # raised again by the consumer
            failure = error
        with changed:
            ending.append(failure)
            changed.notify_all()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                while not (waiting or ending):
                    changed.wait(0.5)  # Windows cannot interrupt a wait that has no limit
                if not waiting:
                    break
                item = waiting.popleft()
                changed.notify_all()
            yield item
        if ending[0]:
            raise ending[0]
    finally:
        with changed:
            stop.set()
            changed.notify_all()
        thread.join(2)  # a stalled stream ends its thread when its read times out
