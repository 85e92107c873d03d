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
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, cast

import torch
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig
from rich.progress import Progress

from openwater.config.composing import Configs, quoted
from openwater.console import console, show_messages
from openwater.errors import OpenwaterError
from openwater.experiments.runs.folder import RunFolder
from openwater.experiments.runs.job import Job
from openwater.experiments.runs.train_job import record_failure, run_job
from openwater.memory import keep_freed_memory
from openwater.processes import Interrupted, end_with_parent, interruptible, starting_children

log = logging.getLogger(__name__)

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
SLOW_IMPORTS = ["cv2", "hydra", "lightning", "torchmetrics", "torchvision"]
STOP_SECONDS = 15
BUSY = 75  # a child's exit status


def run_locally(jobs: Sequence[Job]) -> None:
    """Runs that another sweep is training are left to the end, and taken over if that sweep dies."""
    if busy := _run_each(jobs, wait=False):
        log.info(f"Waiting for another process to finish {', '.join(job.name for job in busy)}.")
        _run_each(busy, wait=True)


def _run_each(jobs: Sequence[Job], wait: bool) -> list[Job]:
    """Returns the busy ones. No other process could import a part that a notebook's cell defines."""
    if len(jobs) < 2 or any(job.has_parts_in_main for job in jobs):
        return [job for job in jobs if not run_job(job, wait)]
    with _ending_the_fork_server(), Progress(console=console, disable=not console.is_jupyter) as bar:
        task = bar.add_task("Sweep", total=sum(job.settings.epochs for job in jobs))

        def show_progress() -> None:
            if console.is_jupyter:  # in a terminal, each job has a bar of its own
                bar.update(task, completed=sum(RunFolder.of(job).epochs_done for job in jobs))

        return _run_in_processes(jobs, wait, show_progress)


@contextmanager
def _ending_the_fork_server() -> Iterator[None]:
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


def run_through_hydra(jobs: Sequence[Job], configs: Configs, overrides: Sequence[str]) -> None:
    """A pre-empted job is submitted again by the launcher, and then resumes like any other."""
    with configs.hydra():
        try:
            folder = f"hydra.sweep.dir={quoted(str(jobs[0].output / '.launcher'))}"
            # By default submitit gives up on a job that runs out of time, though it could resume.
            is_slurm = "hydra/launcher=submitit_slurm" in overrides
            requeue = ["hydra.launcher.max_num_timeout=100"] if is_slurm else []
            config = configs.compose_with_hydra("launch", [folder, *requeue, *overrides])
        except MissingConfigException as error:
            raise OpenwaterError(
                f"There is no {error.missing_cfg_file}. For submitit's, run: pip install 'openwater[slurm]'"
            ) from error
        except HydraException as error:
            raise OpenwaterError(" ".join(str(error).split())) from error
        context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, _JobCallbacks(config)))
        task = partial(_run_numbered, list(jobs), list(sys.path))
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=config
        )
        try:
            launcher.launch([[f"job={number}"] for number in range(len(jobs))], initial_job_idx=0)
        except RuntimeError as error:  # submitit's, for a job that died or could not be submitted
            log.warning(
                f"The launcher stopped waiting: {str(error).splitlines()[0]} "
                f"Its logs are in {config.hydra.sweep.dir}"
            )


class _JobCallbacks(Callback):
    """Those of `hydra.callbacks`, as the one object that a launcher calls."""

    def __init__(self, config: DictConfig) -> None:
        self.callbacks = [instantiate(callback) for callback in config.hydra.callbacks.values()]

    def on_job_start(self, config: DictConfig, **details: Any) -> None:
        for callback in self.callbacks:
            callback.on_job_start(config=config, **details)

    def on_job_end(self, config: DictConfig, job_return: Any, **details: Any) -> None:
        for callback in reversed(self.callbacks):
            callback.on_job_end(config=config, job_return=job_return, **details)


def _run_numbered(jobs: Sequence[Job], import_path: Sequence[str], config: DictConfig) -> None:
    sys.path += [place for place in import_path if place not in sys.path]  # for the user's own parts
    keep_freed_memory()
    show_messages()
    run_job(jobs[config.job])
