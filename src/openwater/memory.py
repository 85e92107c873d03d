"""glibc gives large blocks back to the system at once, and each page then has to be faulted in again."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4
MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """Has glibc keep freed memory for the next frame or step, which speeds up decoding and networks on a CPU.

    It holds for the whole process and cannot be undone, so the process stays as large as its peak. The
    command line calls it, and the Python API leaves that to you. It does nothing without glibc.
    """
    if platform.libc_ver()[0] == "glibc":
        # The padding is for the threads that decode frames, whose heaps the threshold does not hold.
        for setting, value in {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1, M_TOP_PAD: 64 * MEGABYTE}.items():
            ctypes.CDLL(None).mallopt(setting, value)
