"""Handing jobs to a Hydra launcher, such as submitit's for Slurm."""

import logging
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import MISSING, DictConfig

from openwater.config.composing import CONFIG_FOLDER, quoted
from openwater.config.hydra_settings import initialized_hydra
from openwater.config.interpolation import escape_interpolations
from openwater.console import show_messages
from openwater.errors import OpenwaterError
from openwater.experiments.runs.job import Job
from openwater.experiments.runs.train_job import run_job
from openwater.experiments.sweeps.expansion import Request
from openwater.files import slug
from openwater.memory import keep_freed_memory

log = logging.getLogger(__name__)

CPUS_PER_DEVICE, GB_PER_DEVICE = 8, 32
# Slurm refuses a job that asks for one thing in two ways.
OTHER_WAYS = {
    "gpus_per_node": {"gres", "gpus", "gpus_per_task", "gpus_per_node"},
    "cpus_per_task": {"cpus_per_gpu", "cpus_per_task"},
    "mem_gb": {"mem", "mem_per_cpu", "mem_per_gpu"},
}


def run_through_hydra(jobs: Sequence[Job], request: Request) -> None:
    """A pre-empted job is submitted again by the launcher, and then resumes like any other."""
    keys = dict(request.hydra.launcher or {})
    if request.hydra.uses_slurm:
        keys = _with_slurm_resources(keys, jobs, request.hydra.job_name or slug(request.name))
        shown = ("name", "timeout_min", *OTHER_WAYS)
        log.info(f"Asking Slurm for {', '.join(f'{key}={keys[key]}' for key in shown if keys.get(key))}")
    with initialized_hydra(CONFIG_FOLDER):
        logs = f"hydra.sweep.dir={quoted(str(request.launcher_logs))}"
        config = request.configs.compose_with_hydra("launch", [logs])
        config.hydra.launcher = DictConfig(_escaped(keys))
        context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
        task = partial(_run_numbered, list(jobs), list(sys.path), request.hydra.environment)
        try:
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=context, task_function=task, config=config
            )
        except (HydraException, ImportError, RuntimeError) as error:
            raise OpenwaterError(f"Cannot use this hydra/launcher: {' '.join(str(error).split())}") from error
        try:
            launcher.launch([[f"job={number}"] for number in range(len(jobs))], initial_job_idx=0)
        except RuntimeError as error:  # submitit's, for a job that died or could not be submitted
            cause = str(error).strip().partition("\n")[0]
            log.warning(f"The launcher stopped waiting: {cause} Its logs are in {request.launcher_logs}")


def _with_slurm_resources(keys: dict[str, Any], jobs: Sequence[Job], name: str) -> dict[str, Any]:
    """Those that the user left open follow from the job with the most devices."""
    trainers = [job.settings.trainer for job in jobs]
    devices = max(trainer.device_count for trainer in trainers)
    gpus = [
        max(trainer.devices) + 1 if isinstance(trainer.devices, list) else trainer.devices
        for trainer in trainers
        if trainer.accelerator != "cpu"
    ]
    defaults = {
        "name": name,
        "gpus_per_node": max(gpus, default=None),
        "cpus_per_task": CPUS_PER_DEVICE * devices,
        "mem_gb": GB_PER_DEVICE * devices,
    }
    given = {key for key, value in keys.items() if value not in (None, MISSING)}
    given |= {key.replace("-", "_") for key in keys.get("additional_parameters", {})}
    defaults |= {key: None for key, others in OTHER_WAYS.items() if others & given}
    return keys | {key: value for key, value in defaults.items() if keys.get(key) == MISSING}


def _escaped(node: Any) -> Any:
    """What has been resolved is not to be resolved again."""
    if isinstance(node, dict):
        return {key: _escaped(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_escaped(item) for item in node]
    return escape_interpolations(node) if isinstance(node, str) else node


def _run_numbered(
    jobs: Sequence[Job], import_path: Sequence[str], environment: dict[str, str], config: DictConfig
) -> None:
    sys.path += [place for place in import_path if place not in sys.path]  # for the user's own parts
    os.environ.update(environment)
    keep_freed_memory()
    show_messages()
    run_job(jobs[config.job])
