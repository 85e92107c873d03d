"""Before a sweep trains anything: try each job, and say what is done, what remains and what it will cost."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from filelock import Timeout
from lightning.fabric.utilities import move_data_to_device
from rich.prompt import Prompt

from openwater.building import build
from openwater.data.augment.pipeline import Augmentation
from openwater.data.batches import Batch, collate
from openwater.data.cache import bytes_to_build
from openwater.errors import OpenwaterError
from openwater.evaluation.profiling import count_parameters, median_seconds
from openwater.experiments.runs.folder import RunFolder, lock_for
from openwater.experiments.runs.job import Job
from openwater.experiments.runs.train_job import initial_detector
from openwater.hardware import device_name
from openwater.inspection.reach import ACCEPTABLE
from openwater.inspection.training_reach import Presentation, Reach, measure_reach
from openwater.models.detector import Detector, channels_last
from openwater.training.fit import check_trainer_keys
from openwater.training.loggers import check_loggers
from openwater.training.step import Step
from openwater.training.users_callbacks import build_callbacks

log = logging.getLogger(__name__)

TRIAL_SIZE = 128
WEIGHT_COPIES = 6  # four in the checkpoint, and the best and the last weights


def try_jobs(jobs: Sequence[Job]) -> None:
    """Builds each model and takes one small step with it, on the job's own data and augmentation.

    It then says what share of the objects each model cannot learn.
    """
    names_by_reach: dict[tuple[bool, str], list[str]] = {}
    for job in {job.settings_id: job for job in jobs}.values():
        settings = job.settings
        check_trainer_keys(list(settings.trainer.others))
        build_callbacks(settings.callbacks)
        check_loggers(settings.logger.others)
        try:
            build(settings.recipe)
            detector = initial_detector(job)[0]
            detector.head.check_losses()
            Step(detector, "fp32")(_trial_batch(job, 2, min(settings.image_size, TRIAL_SIZE)))
            reach = reach_of(job, detector)
        except Exception as error:  # a user's part may raise anything
            cause = error if isinstance(error, OpenwaterError) else f"{type(error).__name__}: {error}"
            raise OpenwaterError(f"{job.name} cannot be trained, so nothing was started. {cause}") from error
        if reach:
            names_by_reach.setdefault((reach.unreachable > ACCEPTABLE, reach.describe()), []).append(job.name)
    for (is_many, text), names in names_by_reach.items():
        log.log(logging.WARNING if is_many else logging.INFO, f"{', '.join(names)}: {text}")


def reach_of(job: Job, detector: Detector) -> Reach | None:
    settings = job.settings
    augmentation = build(settings.augmentation)
    if not isinstance(augmentation, Augmentation):  # the user's own, which may place objects in any way
        augmentation = Augmentation()
    crops = build(settings.crops) if settings.working_size else None
    presentation = Presentation(
        settings.image_size, settings.working_size or settings.image_size, augmentation, crops
    )
    return measure_reach(detector, job.dataset.split("train"), presentation)


def _trial_batch(job: Job, count: int, size: int) -> Batch:
    augmentation, random = build(job.settings.augmentation), np.random.default_rng(0)
    frames = job.frames("train")
    first, cropper = [frames[0]], job.cropper(replace(frames.split, frames=frames.split.frames[:1]))
    epochs = job.settings.epochs
    return collate([augmentation(first, 0, size, epochs, random, cropper) for _ in range(count)])


def settle_changed_code(jobs: Sequence[Job], answer: str) -> None:
    """Runs trained by other code than today's are reused or retrained only when the user says so."""
    changes = {job.id: RunFolder.of(job).changed_code(job) for job in jobs}
    affected = [job for job in jobs if changes[job.id]]
    if not affected:
        return
    differences = dict.fromkeys(change for changed in changes.values() for change in changed)
    problem = (
        f"openwater has changed since these runs were trained: {', '.join(job.name for job in affected)}. "
        f"Changed: {'; '.join(differences)}."
    )
    if affected[0].settings.dry_run:
        log.warning(
            f"{problem} They are counted below as reused; changed_code=retrain would train them again."
        )
        return
    if answer == "ask":
        if not (sys.stdin and sys.stdin.isatty()):
            raise OpenwaterError(f"{problem} Add changed_code=reuse to keep them, or changed_code=retrain.")
        log.warning(problem)
        answer = Prompt.ask("Reuse or retrain them?", choices=["reuse", "retrain"])
    for job in affected:
        with lock_for(job):
            folder = RunFolder.of(job)
            if answer == "reuse":
                folder.accept_code(job)
            elif folder.changed_code(job):
                log.info(f"The earlier {job.name} is kept in {folder.set_aside()}")


def is_busy(job: Job) -> bool:
    if not RunFolder.of(job).path.exists():
        return False
    try:
        with lock_for(job).acquire(timeout=0):
            return False
    except Timeout:
        return True


def describe_state(job: Job) -> str:
    folder = RunFolder.of(job)
    if folder.is_finished:
        training = folder.result.get("training", {})
        if training.get("stopped_early"):
            return f"finished; it stopped early, after epoch {training['epochs']} of {job.settings.epochs}"
        return "finished"
    if is_busy(job):
        return "being trained by another process"
    start = (
        f"resumes after epoch {folder.epochs_done} of {job.settings.epochs}"
        if folder.epochs_done
        else "starts afresh"
    )
    if folder.has_lost_weights:
        return f"{start}; its weights were deleted"
    if folder.result["status"] == "failed":
        return f"{start}; it failed before: {folder.result['error']}"
    if folder.path.exists():
        return f"{start}; it was interrupted"
    if any(job.output.glob(f"{job.name}-{'?' * len(job.id)}")):
        return "new: an earlier run of this name had other settings, data or parts"
    return "new"


def estimate(jobs: Sequence[Job]) -> str:
    """Hours and disk, from a few timed steps of each model."""
    device = jobs[0].device
    seconds, disk = 0.0, 0
    costs: dict[str, tuple[float, int]] = {}
    for job in jobs:
        if job.settings_id not in costs:
            costs[job.settings_id] = _cost(job, device)
        per_image, size = costs[job.settings_id]
        epochs = job.settings.epochs - RunFolder.of(job).epochs_done
        # A validation frame takes a forward pass alone, on a little over half the pixels.
        validated = len(job.dataset.split("val").frames) / job.settings.trainer.check_val_every_n_epoch / 5
        validated *= (job.card.image_size / job.settings.image_size) ** 2
        seconds += per_image * epochs * (len(job.dataset.split("train").frames) + validated)
        disk += size
    frames = {
        (id(source.split), source.long_side, source.edit, source.packed): source
        for job in jobs
        for source in map(job.frames, ("train", "val"))
    }
    cache = sum(bytes_to_build(one, jobs[0].settings.cache_budget_gb) for one in frames.values())
    return (
        f"Roughly {seconds / 3600:.2g} hours on this {device_name(device)}, one job at a time. "
        f"Disk: {disk / 1e9:.2g} GB of runs, and {cache / 1e9:.2g} GB more in the frame cache."
    )


def _cost(job: Job, device: torch.device) -> tuple[float, int]:
    """Seconds per image, and bytes."""
    settings = job.settings
    count = min(settings.batch_size, 2) if device.type == "cpu" else settings.batch_size
    detector = channels_last(initial_detector(job)[0].to(device))
    batch = move_data_to_device(_trial_batch(job, count, settings.image_size), device)
    step = Step(detector, settings.trainer.precision)
    return median_seconds(
        lambda: step(batch), device, budget=0.3
    ) / count, 4 * WEIGHT_COPIES * count_parameters(detector)
