"""Lightning DDP within one job. Ranks take whole batches of a window and sum gradients once per update."""

import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import torch
import torch.distributed as dist
from lightning.fabric.plugins.environments.lightning import LightningEnvironment, find_free_network_port
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from openwater.errors import OpenwaterError
from openwater.processes import end_with_parent, starting_children

LEAVING_SECONDS = 30
REPORTING_SECONDS = 2  # a broken connection may be noticed just before the report of what broke it

_failures: list[Exception] = []  # of the other ranks, in the first rank's process


class Rank(LightningEnvironment):
    """A process that we started. Lightning would rerun the command line, sweep and all, or ask Slurm."""

    def __init__(self, number: int = 0, port: int = 0, meet: Callable[[], None] = lambda: None) -> None:
        """`meet` is called just before the rank joins the process group."""
        super().__init__()
        self.number, self.port, self.meet = number, port, meet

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

    def __init__(self) -> None:
        super().__init__(process_group_backend=None if dist.is_nccl_available() else "gloo")  # as on Windows

    def setup_distributed(self) -> None:
        assert isinstance(self.cluster_environment, Rank)
        self.cluster_environment.meet()
        super().setup_distributed()

    def configure_ddp(self) -> None:
        pass


class _Followers:
    """The other ranks, as the first sees them. Each reports None when ready and when done, or an error."""

    def __init__(self) -> None:
        self.ranks: dict[Any, BaseProcess] = {}  # by the pipe on which each reports
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.is_needed = True

    def start(self, train: Callable[[Rank], object], count: int, port: int, threads: int) -> None:
        spawn = multiprocessing.get_context("spawn")
        for number in range(1, count):
            ours, theirs = spawn.Pipe()
            arguments = number, port, threads, theirs
            self.ranks[ours] = spawn.Process(target=_follow, args=arguments, name=f"Rank {number}")
            with theirs, starting_children():
                self.ranks[ours].start()
        # Not among the arguments: with large ones, `start` waits for ever for a process that has died.
        for pipe in self.ranks:
            with suppress(OSError):
                pipe.send(train)

    def wait_until_ready(self) -> None:
        """Joining the process group would wait half an hour for a rank that died as it started."""
        if failure := self._next_reports():
            raise failure
        self.watcher.start()

    def _watch(self) -> None:
        """NCCL would wait as long for a dead rank, in a call that only aborting the group ends."""
        if (failure := self._next_reports()) and self.is_needed:
            _failures.append(failure)
            _abort_group()

    def _next_reports(self) -> Exception | None:
        """Waits for a report from every rank, or for the first failure."""
        waiting = list(self.ranks)
        while waiting:
            for pipe in multiprocessing.connection.wait(waiting):
                if failure := self._read_report(pipe):
                    return failure
                waiting.remove(pipe)
        return None

    def _read_report(self, pipe: Any) -> Exception | None:
        with suppress(EOFError, OSError):
            return pipe.recv()
        process = self.ranks[pipe]
        process.join()
        hint = " It may have run out of memory." if process.exitcode == -9 else ""
        return OpenwaterError(f"{process.name} ended with status {process.exitcode}.{hint}")

    def stop(self, seconds: float) -> None:
        """Kills those that have not ended by themselves in this time."""
        self.is_needed = False
        started = [process for process in self.ranks.values() if process.pid]
        for process in started:
            multiprocessing.connection.wait([process.sentinel], seconds)
            process.kill()
        if self.watcher.is_alive():
            self.watcher.join()
        for process in started:
            process.join()


@contextmanager
def ranks(count: int, train: Callable[[Rank], object]) -> Iterator[Rank]:
    """Runs `train` in `count` − 1 more processes, and makes this one the first rank.

    An error in any rank is raised here, once the others have stopped.
    """
    if count == 1:
        yield Rank()
        return
    port, threads = find_free_network_port(), torch.get_num_threads()
    share, followers = max(threads // count, 1), _Followers()
    try:
        torch.set_num_threads(share)
        followers.start(train, count, port, share)
        yield Rank(0, port, followers.wait_until_ready)
        gather(None)  # no rank leaves while another may still need it
        dist.destroy_process_group()  # with NCCL, all ranks must be alive for this
        followers.stop(LEAVING_SECONDS)
    except Exception as error:
        if followers.watcher.is_alive() and not isinstance(error, OpenwaterError):
            followers.watcher.join(REPORTING_SECONDS)
        if _failures and error is not _failures[0]:
            raise _failures[0] from error
        raise
    finally:
        followers.stop(0)
        if dist.is_initialized():
            _abort_group()
            dist.destroy_process_group()
        _failures.clear()
        torch.set_num_threads(threads)


def _follow(number: int, port: int, threads: int, pipe: Connection) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    try:
        train = pipe.recv()
        train(Rank(number, port, lambda: pipe.send(None)))
        gather(None)
    except Exception as error:
        pipe.send(_portable(error, number))
        os._exit(1)  # an orderly exit would wait for ranks that are not coming
    pipe.send(None)
    dist.destroy_process_group()


def _portable(error: Exception, number: int) -> Exception:
    """A copy that can be sent to another process, with the traceback as a note."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"In rank {number}:\n{''.join(traceback.format_exception(error))}")
    return copy


def _abort_group() -> None:
    if group := dist.group.WORLD:
        group.abort()


def check_ranks() -> None:
    """Raises another rank's failure. After one, an exchange may return without the right values."""
    if _failures:
        raise _failures[0]


def sum_across_ranks(tensors: list[Tensor]) -> None:
    _in_one_message(tensors, dist.all_reduce)


def copy_from_first_rank(tensors: list[Tensor]) -> None:
    _in_one_message(tensors, lambda flat: dist.broadcast(flat, 0))


def _in_one_message(tensors: list[Tensor], exchange: Callable[[Tensor], Any]) -> None:
    if dist.is_initialized():
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        exchange(flat)
        check_ranks()
        for tensor, values in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(values.view(tensor.shape))


def gather[T](value: T) -> list[T]:
    """Each rank's value."""
    values = [value] * (dist.get_world_size() if dist.is_initialized() else 1)
    if dist.is_initialized():
        dist.all_gather_object(values, value)
        check_ranks()
    return values
