"""Handing batches from loader workers to the training process, on Linux.

Torch does so through /dev/shm, of which Docker gives 64 MB: less than one update. A file in memory that has
no name is just as fast, and only the machine's memory limits it.
"""

import mmap
import os
import tempfile
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

SMALL_BYTES = 2**14  # up to this, a tensor travels inside the message


def send_tensors_in_memory_files() -> None:
    """Called in a worker."""
    ForkingPickler.register(Tensor, _send)


def _send(tensor: Tensor) -> tuple[Any, ...]:
    array = tensor.contiguous().numpy()
    if array.nbytes <= SMALL_BYTES:
        return torch.from_numpy, (array,)
    with _unnamed_file() as file:
        file.write(array.data)
        file.flush()
        return _receive, (DupFd(file.fileno()), array.dtype, array.shape)


def _receive(descriptor: Any, dtype: np.dtype, shape: tuple[int, ...]) -> Tensor:
    with os.fdopen(descriptor.detach(), "r+b") as file:
        return torch.from_numpy(np.frombuffer(mmap.mmap(file.fileno(), 0), dtype).reshape(shape))


def _unnamed_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):  # not in conda's builds of Python
        return os.fdopen(os.memfd_create("batch"), "w+b")
    return tempfile.TemporaryFile()
