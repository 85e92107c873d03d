"""Stopping promptly, and leaving no process behind."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from types import FrameType


class Interrupted(BaseException):
    """Ctrl-C, SIGTERM or a closed terminal. Lightning would turn the first two into the statuses 1 and 0."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
        self.exit_status = 128 + number


@contextmanager
def interruptible() -> Iterator[None]:
    """Raises Interrupted at the first signal, and ignores more of them while it cleans up."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signals.append(signal.SIGHUP)
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def interrupt(number: int, frame: FrameType | None) -> None:
        for other in signals:
            signal.signal(other, lambda *_: None)  # under SIG_IGN, one already on its way prints a traceback
        for descriptor in terminals:
            if not os.isatty(descriptor):  # it was closed, and printing to it would fail the cleaning up
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        raise Interrupted(number)

    previous = {number: signal.signal(number, interrupt) for number in signals}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def starting_children() -> Iterator[None]:
    """They inherit a mask against Ctrl-C, which would print a traceback while they import."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # its start would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def end_with_parent() -> None:
    """Called in a child process, so that even kill -9 of its parent leaves nothing training."""
    parent = multiprocessing.parent_process()
    assert parent

    def wait() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
