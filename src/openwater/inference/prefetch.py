"""Working ahead of a consumer, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from openwater.errors import OpenwaterError
from openwater.hardware import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 16


def ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """`map` on threads, which OpenCV's decoders and encoders run on in parallel."""
    threads = threads or min(usable_cores(), MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()

    def submitted() -> Iterator[Future[Result]]:
        try:
            yield from (pool.submit(function, item) for item in items)
        except OpenwaterError as error:  # it takes its turn, after what was read before the damage
            failure: Future[Result] = Future()
            failure.set_exception(error)
            yield failure

    try:
        for future in submitted():
            pending.append(future)
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` with torch's threads divided among several items, which is faster than sharing each layer."""
    threads = torch.get_num_threads()
    lanes = min(threads, MOST_THREADS)

    def in_lane(item: Item) -> Result:
        if torch.get_num_threads() != threads // lanes:
            torch.set_num_threads(threads // lanes)
        return function(item)

    try:
        yield from ahead(in_lane, items, lanes) if lanes > 1 else map(function, items)
    finally:
        torch.set_num_threads(threads)  # new threads would start with a lane's count
