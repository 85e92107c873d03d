"""Working ahead of a consumer, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from openwater.errors import OpenwaterError
from openwater.hardware import usable_cores

MOST_THREADS = 16
MOST_BYTES = 400_000_000  # of pictures in one stage of the work: sixteen 4K frames


def prefetch_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    bytes_of: Callable[[Item], int] = lambda _: 0,
) -> Iterator[Result]:
    """`map` on threads, which OpenCV's decoders and encoders run on in parallel.

    An item of over MOST_BYTES is worked on alone, and is let go before the next is taken.
    """
    threads = threads or min(usable_cores(), MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    pending: deque[tuple[Future[Result], int]] = deque()

    def held() -> int:
        return sum(size for _, size in pending)

    def submitted() -> Iterator[None]:
        """Pauses whenever the oldest result must be handed on."""
        try:
            for item in items:
                size = bytes_of(item)
                while pending and held() + size > MOST_BYTES:
                    yield
                pending.append((pool.submit(function, item), size))
                del item
                while len(pending) > threads or held() > MOST_BYTES:
                    yield
        except OpenwaterError as error:  # it takes its turn, after what was read before the damage
            failure: Future[Result] = Future()
            failure.set_exception(error)
            pending.append((failure, 0))
        while pending:
            yield

    try:
        for _ in submitted():
            yield pending.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], bytes_of: Callable[[Item], int]
) -> Iterator[Result]:
    """`map` with torch's threads divided among several items, which is faster than sharing each layer."""
    threads = torch.get_num_threads()
    lanes = min(threads, MOST_THREADS)

    def in_lane(item: Item) -> Result:
        fitting = max(MOST_BYTES // max(bytes_of(item), 1), 1)  # large items leave lanes empty
        if torch.get_num_threads() != (share := threads // min(lanes, fitting)):
            torch.set_num_threads(share)
        return function(item)

    try:
        yield from prefetch_map(in_lane, items, lanes, bytes_of) if lanes > 1 else map(function, items)
    finally:
        torch.set_num_threads(threads)  # new threads would start with a lane's count
