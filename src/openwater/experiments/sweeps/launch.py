"""Running jobs: in processes of their own on this machine, or through a Hydra launcher."""

import logging
import math
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.process import BaseProcess
from typing import Any

import torch
from rich.progress import Progress

from openwater.console import console, show_messages
from openwater.errors import OpenwaterError
from openwater.experiments.runs.folder import RunFolder
from openwater.experiments.runs.job import Job
from openwater.experiments.runs.train_job import record_failure, run_job
from openwater.experiments.sweeps.expansion import Request
from openwater.experiments.sweeps.hydra_launch import run_through_hydra
from openwater.memory import keep_freed_memory
from openwater.processes import Interrupted, end_with_parent, interruptible, starting_children

log = logging.getLogger(__name__)

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
SLOW_IMPORTS = ["cv2", "hydra", "lightning", "torchmetrics", "torchvision"]
STOP_SECONDS = 15
BUSY = 75  # a child's exit status


def launch(jobs: Sequence[Job], request: Request) -> None:
    with _hiding_the_script(jobs):
        if jobs and request.hydra.launcher:
            run_through_hydra(jobs, request)
        else:
            run_locally(jobs, always_apart=request.search is not None)


def run_locally(jobs: Sequence[Job], always_apart: bool = False) -> None:
    """Runs that another sweep is training are left to the end, and taken over if that sweep dies.

    A single job runs in this process, unless `always_apart`.
    """
    if busy := _run_each(jobs, always_apart, wait=False):
        log.info(f"Waiting for another process to finish {', '.join(job.name for job in busy)}.")
        _run_each(busy, always_apart, wait=True)


def _run_each(jobs: Sequence[Job], always_apart: bool, wait: bool) -> list[Job]:
    """Returns the busy ones. No other process could import a part that a notebook's cell defines."""
    if len(jobs) < (1 if always_apart else 2) or any(job.has_parts_in_main for job in jobs):
        return [job for job in jobs if not run_job(job, wait)]
    with Progress(console=console, disable=not console.is_jupyter) as bar:
        task = bar.add_task("Sweep", total=sum(job.settings.epochs for job in jobs))

        def show_progress() -> None:
            if console.is_jupyter:  # in a terminal, each job has a bar of its own
                bar.update(task, completed=sum(RunFolder.of(job).epochs_done for job in jobs))

        return _run_in_processes(jobs, wait, show_progress)


@contextmanager
def _hiding_the_script(jobs: Sequence[Job]) -> Iterator[None]:
    """Each child process would run the caller's script again, but needs it only for parts defined there."""
    script = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: script[name] for name in ("__file__", "__spec__") if name in script}
    if not any(job.has_parts_in_main for job in jobs):
        script.pop("__file__", None)
        script["__spec__"] = None
    try:
        yield
    finally:
        script.update(hidden)


@contextmanager
def ending_the_fork_server() -> Iterator[None]:
    """It would hold half a gigabyte for as long as a notebook lives. Python has no public call for this."""
    server: Any = multiprocessing.forkserver._forkserver
    was_running = server._forkserver_pid is not None
    try:
        yield
    finally:
        if server._forkserver_pid is not None and not was_running:
            os.kill(server._forkserver_pid, signal.SIGKILL)  # or it would first finish its imports
            server._stop()


def _run_in_processes(jobs: Sequence[Job], wait: bool, show_progress: Callable[[], None]) -> list[Job]:
    """A process each, so that not even a crash stops the others. Returns the busy ones."""
    context: Any = multiprocessing.get_context(START_METHOD)
    context.set_forkserver_preload(SLOW_IMPORTS)
    slots = min(jobs[0].settings.jobs, len(jobs))
    waiting, busy, running = list(jobs), [], dict[int, tuple[Job, BaseProcess]]()
    try:
        while waiting or running:
            for slot in range(slots):
                if waiting and slot not in running:
                    job = _sharing_its_gpu(waiting.pop(0), slots)
                    threads = max(torch.get_num_threads() // slots, 1)
                    environment = dict(os.environ) | (gpus_for(slot, job) if slots > 1 else {})
                    process = context.Process(target=_run_in_child, args=(job, wait, environment, threads))
                    running[slot] = job, process
                    _start(process)
            multiprocessing.connection.wait([process.sentinel for _, process in running.values()], timeout=1)
            show_progress()
            for slot, (job, process) in list(running.items()):
                if process.exitcode is not None:
                    del running[slot]
                    if process.exitcode == BUSY:
                        busy.append(job)
                    elif process.exitcode and not RunFolder.of(job).is_finished:
                        hint = " It may have run out of memory." if process.exitcode == -9 else ""
                        record_failure(
                            job, OpenwaterError(f"Its process ended with status {process.exitcode}.{hint}")
                        )
    finally:
        _stop([process for _, process in running.values() if process.pid])
    return busy


def _sharing_its_gpu(job: Job, at_once: int) -> Job:
    """Simultaneous jobs take the GPUs in turn, unless they name their own."""
    devices = job.settings.trainer.devices
    if isinstance(devices, list):
        return replace(job, jobs_on_device=at_once)
    return replace(job, jobs_on_device=math.ceil(at_once * devices / max(torch.cuda.device_count(), 1)))


def _start(process: BaseProcess) -> None:
    if START_METHOD == "forkserver":  # outside the mask, we still hear Ctrl-C while the server imports
        with starting_children():
            multiprocessing.forkserver.ensure_running()
        process.start()
    else:
        with starting_children():
            process.start()


def gpus_for(slot: int, job: Job) -> dict[str, str]:
    """The environment that gives one of several simultaneous jobs the next GPUs in turn."""
    count = torch.cuda.device_count()
    if not count or isinstance(job.settings.trainer.devices, list):
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    each = job.settings.trainer.device_count
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(visible[(slot * each + n) % count] for n in range(min(each, count)))
    }


def _run_in_child(job: Job, wait: bool, environment: dict[str, str], threads: int) -> None:
    end_with_parent()
    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(threads)
    keep_freed_memory()
    show_messages()
    try:
        with interruptible():
            raise SystemExit(0 if run_job(job, wait) else BUSY)
    except Interrupted as stop:
        raise SystemExit(stop.exit_status) from None


def _stop(processes: Sequence[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        process.join(STOP_SECONDS)
        process.kill()
