"""Lightning DDP within one job. Ranks take whole batches of a window and sum gradients once per update."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from lightning.fabric.plugins.environments.lightning import LightningEnvironment, find_free_network_port
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from openwater.processes import end_with_parent, starting_children

T = TypeVar("T")


class Rank(LightningEnvironment):
    """A process that we started. Lightning would rerun the command line, sweep and all, or ask Slurm."""

    def __init__(self, number: int = 0, port: int = 0) -> None:
        super().__init__()
        self.number, self.port = number, port

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return "127.0.0.1"

    @property
    def main_port(self) -> int:
        return self.port

    def local_rank(self) -> int:
        return self.number

    def node_rank(self) -> int:
        return 0


class SummedGradients(DDPStrategy):
    """Leaves the model unwrapped: the wrapper would average, and do so after every batch."""

    def configure_ddp(self) -> None:
        pass


@contextmanager
def ranks(count: int, train: Callable[[Rank], object]) -> Iterator[Rank]:
    """Runs `train` in `count` − 1 more processes, and makes this one the first rank."""
    if count == 1:
        yield Rank()
        return
    port, threads = find_free_network_port(), torch.get_num_threads()
    share = max(threads // count, 1)
    spawn = multiprocessing.get_context("spawn")
    others = [
        spawn.Process(target=_follow, args=(train, Rank(number, port), share)) for number in range(1, count)
    ]
    try:
        torch.set_num_threads(share)
        with starting_children():
            for process in others:
                process.start()
        yield Rank(0, port)
    finally:
        for process in others:
            if process.pid:
                process.kill()
                process.join()
        torch.set_num_threads(threads)
        if dist.is_initialized():
            dist.destroy_process_group()


def _follow(train: Callable[[Rank], object], rank: Rank, threads: int) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    train(rank)


def sum_across_ranks(tensors: list[Tensor]) -> None:
    _in_one_message(tensors, dist.all_reduce)


def copy_from_first_rank(tensors: list[Tensor]) -> None:
    _in_one_message(tensors, lambda flat: dist.broadcast(flat, 0))


def _in_one_message(tensors: list[Tensor], exchange: Callable[[Tensor], Any]) -> None:
    if dist.is_initialized():
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        exchange(flat)
        for tensor, values in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(values.view(tensor.shape))


def gather(value: T) -> list[T]:
    """Each rank's value."""
    values = [value] * (dist.get_world_size() if dist.is_initialized() else 1)
    if dist.is_initialized():
        dist.all_gather_object(values, value)
    return values
