"""glibc gives large blocks back to the system at once, and each page then has to be faulted in again."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -2, -3, -4
MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """For a process of our own, whose every step or frame allocates the same activations."""
    _configure({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1})


def keep_freed_frames() -> None:
    """Holds on to a few frames' worth. Faulting a 4K frame in can take as long as decoding it."""
    _configure({M_MMAP_THRESHOLD: 32 * MEGABYTE, M_TOP_PAD: 64 * MEGABYTE, M_TRIM_THRESHOLD: 256 * MEGABYTE})


def _configure(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)
