"""One job, from its start or its checkpoint to its result."""

import logging
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from filelock import Timeout

from openwater.boxes import Detections
from openwater.building import build
from openwater.config.train import TrainSettings
from openwater.data.batches import EvaluationBatches, TrainingBatches
from openwater.data.cache import cache_frames
from openwater.errors import OpenwaterError
from openwater.experiments.runs.fallback import go_on_in_a_new_process, plain_fallback
from openwater.experiments.runs.folder import RunFolder, lock_for
from openwater.experiments.runs.job import Job
from openwater.experiments.runs.provenance import describe_environment
from openwater.experiments.runs.result import record_scores, write_predictions
from openwater.experiments.runs.tracking import Tracker, wandb_run
from openwater.files import write_file
from openwater.hardware import device_name, occupying, training_devices, usable_cores
from openwater.inference.batched import detect_split
from openwater.inference.calibration import with_thresholds
from openwater.inference.runtimes import TorchRuntime
from openwater.inference.second_look_tuning import tune_second_look
from openwater.inference.weights import BEST_WEIGHTS, ModelCard, save_weights
from openwater.models.build import build_detector
from openwater.models.detector import Detector
from openwater.outputs import write_result
from openwater.training.callbacks import Profile, ProgressDisplay
from openwater.training.datamodule import DetectionData
from openwater.training.finetune import start_from
from openwater.training.fit import Training, fit
from openwater.training.loggers import MetricsRelay, build_loggers
from openwater.training.module import DetectionModule
from openwater.training.speed.choice import StepRequest, Verdict, choose_plan
from openwater.training.users_callbacks import may_change_the_model

log = logging.getLogger(__name__)

LAST_WEIGHTS = "last.safetensors"


def run_job(job: Job, wait: bool = True) -> bool:
    """Leaves the outcome in the run's folder. Without `wait`, returns False if another process has it."""
    try:
        held = lock_for(job).acquire(timeout=-1 if wait else 0)
    except Timeout:
        return False
    with held:
        folder = RunFolder.of(job)
        if not folder.is_finished:
            _train_or_record_failure(job)
    return True


def _train_or_record_failure(job: Job, fallback: Verdict | None = None) -> None:
    try:
        _train(job, RunFolder.of(job), fallback)
    except Exception as error:
        record_failure(job, error)


def record_failure(job: Job, error: Exception) -> None:
    folder, message = RunFolder.of(job).path, str(error)
    with suppress(OpenwaterError):  # the disk may be full
        if not isinstance(error, OpenwaterError):
            message = f"{type(error).__name__}: {error} (the traceback is in {folder / 'error.log'})"
            write_file(folder / "error.log", "".join(traceback.format_exception(error)))
        write_result(folder, {"status": "failed", "id": job.id, "name": job.name, "error": message})
    log.warning(f"{job.name} failed: {message}")


def initial_detector(job: Job) -> tuple[Detector, str | None]:
    """The model before its first step, and what was loaded into it."""
    torch.manual_seed(job.settings.seed)
    detector = build_detector(job.card.architecture, job.dataset.classes)
    if not (weights := job.settings.weights):
        return detector, None
    train = job.dataset.split("train")
    return detector, start_from(weights, detector, train, job.settings.classes, job.trusted_modules)


def _train(job: Job, folder: RunFolder, fallback: Verdict | None = None) -> None:
    settings = job.settings
    device = job.device
    folder.begin(job)
    resuming = f", resuming after epoch {folder.epochs_done}" if folder.epochs_done else ""
    log.info(f"\n{folder.path.name}: on {device_name(device)} in {settings.trainer.precision}{resuming}")
    with occupying(device):
        data = job_data(job, device)
        detector, loaded = initial_detector(job)
        if loaded:
            log.info(loaded)
        verdict = fallback or choose_plan(step_request(job, detector, data, device))
        try:
            _train_to_the_end(job, folder, detector, data, device, verdict)
            return
        except Exception as error:
            if not (fallback := plain_fallback(verdict.plan, error)):
                raise
    del detector, data
    log.warning(f"Training step: {fallback.explanation}")
    go_on_in_a_new_process(partial(_train_or_record_failure, job, fallback))


def job_data(job: Job, device: torch.device) -> DetectionData:
    settings = job.settings
    recipe, size, seed = build(settings.recipe), settings.image_size, settings.seed
    train, val = (cache_frames(job.frames(name), settings.cache_budget_gb) for name in ("train", "val"))
    cropper = job.cropper(job.dataset.split("train"))
    return DetectionData(
        TrainingBatches(train, build(settings.augmentation), size, recipe.epochs, seed, cropper),
        EvaluationBatches(
            job.dataset.split("val"), val, job.card.image_size, job.card.views, job.card.frame_side
        ),
        recipe,
        _workers(settings, device),
    )


def _workers(settings: TrainSettings, device: torch.device) -> int:
    if settings.workers != "auto":
        return settings.workers
    if device.type == "cpu":  # training itself keeps every core busy
        return 0
    return min(max(usable_cores() // (settings.jobs * settings.trainer.device_count) - 1, 1), 16)


def step_request(job: Job, detector: Detector, data: DetectionData, device: torch.device) -> StepRequest:
    settings, ranks = job.settings, job.settings.trainer.device_count
    return StepRequest(
        precision=settings.trainer.precision,
        cuda_graph=settings.cuda_graph,
        compile=settings.compile,
        batches_at_once=settings.batches_at_once,
        detector=detector,
        card=job.card,
        recipe=data.recipe,
        train=data.train,
        val=data.val,
        inputs=job.inputs,
        device=device,
        ranks=ranks,
        jobs_on_device=job.jobs_on_device,
        deterministic=settings.trainer.deterministic,
        epochs_left=data.recipe.epochs - RunFolder.of(job).epochs_done,
    )


def _train_to_the_end(
    job: Job,
    folder: RunFolder,
    detector: Detector,
    data: DetectionData,
    device: torch.device,
    verdict: Verdict,
) -> None:
    settings, plan = job.settings, verdict.plan
    precisions = folder.note_precision(plan.precision)
    devices = training_devices(settings.trainer.accelerator, settings.trainer.devices)
    origin = folder.note_origin(
        {"command": job.config.command, "environment": describe_environment(*devices)}
    )
    val, is_changed = job.dataset.split("val"), may_change_the_model(settings.callbacks)
    module = DetectionModule(detector, job.card, data.recipe, val, settings.seed, plan, is_changed)
    trainer = settings.trainer.as_keys() | {"accelerator": device.type}
    training = Training(module, data, folder.path, trainer, settings.callbacks)
    description = {
        "id": folder.record["wandb_id"],
        "name": job.name,
        "group": job.group,
        "config": settings.as_config(),
    }
    with wandb_run(settings.logger, folder.path, job_type="train", **description) as tracker:
        profile = _fit(job, training, tracker)
        result = _conclude(job, training, device) | {"profile": profile}
        result["training"] |= {"precisions": precisions, "step_choice": verdict.explanation}
        tracker.log_result(result, folder.path / BEST_WEIGHTS if settings.logger.upload_weights else None)
        write_result(folder.path, result | origin)


def _fit(job: Job, training: Training, tracker: Tracker) -> dict[str, Any]:
    """Returns the model's profile."""
    module = training.module
    profile = Profile(module)
    prefix = f"{job.name}: " if job.settings.jobs > 1 else ""
    loggers = build_loggers(job.settings.logger.others, training.folder)
    relay = MetricsRelay(training.folder, loggers, job.settings.as_config(), tracker)
    fit(training, relay, [profile, ProgressDisplay(module, len(training.data.train.samples), prefix)])
    if module.stop_reason:
        done, epochs = len(module.progress.history), module.recipe.epochs
        log.info(f"{prefix}Stopped early, after epoch {done} of {epochs}. {module.stop_reason}")
    return profile.figures


def _conclude(job: Job, training: Training, device: torch.device) -> dict[str, Any]:
    """Stores the last and the best weights with their thresholds, and scores the best."""
    module, folder, split = training.module, training.folder, job.dataset.split("val")
    progress, model = module.progress, module.average.to(device)

    def detect_with(card: ModelCard) -> list[Detections]:
        return detect_split(model, split, training.data.val.samples, card)

    detections = detect_with(job.card)
    save_weights(folder / LAST_WEIGHTS, model.state_dict(), with_thresholds(job.card, split, detections))
    if progress.best_epoch != len(progress.history):
        model.load_state_dict(progress.best_state)
        detections = detect_with(job.card)
    card, second_look = _with_second_look(job, model, device)
    if card.views != job.card.views:
        detections = detect_with(card)
    save_weights(folder / BEST_WEIGHTS, model.state_dict(), with_thresholds(card, split, detections))
    written = write_predictions(folder, split, detections)
    return {
        "id": job.id,
        "settings_id": job.settings_id,
        **({"folds_id": job.folds_id} if job.folds_id else {}),
        "name": job.name,
        "seed": job.settings.seed,
        "choices": job.config.choices,
        **record_scores(folder, job.dataset, split, written, job.settings.size_bins),
        **second_look,
        "best_epoch": progress.best_epoch,
        "last_metrics": progress.last_metrics,
        "training": {
            "device": device_name(device),
            "precision": module.plan.precision,
            "step": module.plan.speed_ups,
            "images": len(training.data.train.samples),
            "epochs": len(progress.history),
            "stopped_early": module.stop_reason,
            "epoch_seconds": [round(seconds, 3) for seconds in progress.seconds],
        },
    }


def _with_second_look(job: Job, model: Detector, device: torch.device) -> tuple[ModelCard, dict[str, Any]]:
    """The best weights' card, and the figures of its second look. Only `views` change how a run is scored."""
    card = job.card
    if card.views.second_look:
        is_tuned = job.settings.views.get("first_pass") is None
    else:
        is_tuned = job.settings.predict_with_second_look
    if not is_tuned:
        return card, {}
    tuning = tune_second_look(TorchRuntime(model, card, device), job.dataset.split("val"), card.detection_cap)
    if card.views.second_look:
        return replace(card, views=tuning.card.views), {"second_look": tuning.figures}
    return replace(card, second_look=tuning.tuned), {"second_look": tuning.figures}
