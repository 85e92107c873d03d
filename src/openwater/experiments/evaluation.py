"""Scoring a model's or another tool's detections on a split, as a row for a report."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from openwater.boxes import Detections
from openwater.config.commands import EvaluateSettings
from openwater.data.classes import ClassMap, match_classes, without_idle_class_keys
from openwater.data.corruption_kinds import chosen_kinds
from openwater.data.index import Dataset, Split
from openwater.data.indexing.image_checks import check_images
from openwater.errors import OpenwaterError
from openwater.evaluation.predictions import (
    AGNOSTIC_SUBMISSION,
    SUBMISSION,
    import_predictions,
    to_records,
    write_submissions,
)
from openwater.evaluation.recall_plots import FALSE_ALARMS_PLOT, PRECISION_PLOT, write_plots
from openwater.evaluation.thresholds import recall_curves, thresholds_of
from openwater.experiments.robustness import earlier_robustness, score_corruptions
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.result import record_scores, write_predictions
from openwater.experiments.scored_data import find_training, read_scored_data
from openwater.files import write_json
from openwater.hardware import has_device_to_itself
from openwater.inference.calibration import taking_whole, with_thresholds
from openwater.inference.class_mapping import mapped_card
from openwater.inference.loading import open_model, set_nms_iou
from openwater.inference.runtime_profile import model_profile
from openwater.inference.runtimes import Runtime, TorchRuntime, model_file
from openwater.inference.scoring import check_classes, detect
from openwater.inference.second_look_tuning import tune_second_look
from openwater.inference.weights import BEST_WEIGHTS, save_weights
from openwater.outputs import (
    LABELS,
    OUTPUTS,
    PREDICTIONS,
    check_free,
    content_digest,
    name_of,
    output_folder,
    staged_output,
    write_result,
)

log = logging.getLogger(__name__)

SCORED_FILES = (PREDICTIONS, LABELS, FALSE_ALARMS_PLOT, PRECISION_PLOT)


def write_evaluation(settings: EvaluateSettings, given_keys: Collection[str] = ()) -> Path:
    """Returns the folder that holds the result."""
    if settings.predictions:
        file, runtime = settings.predictions, None
    else:
        file = model_file(settings.given_weights)
        runtime = open_model(file, **settings.model_options())
        if settings.nms_iou is not None:
            set_nms_iou(runtime, settings.nms_iou)
    training = find_training(file, runtime.card.validated_on if runtime else ())
    dataset = read_scored_data(settings.data, settings.split, training, given_keys)
    split = dataset.split(settings.split)
    for note in dataset.notes:
        log.warning(note)
    _check(settings, runtime, split)
    detections = None if runtime else import_predictions(file, split, settings.classes)

    name = settings.name or name_of(file)
    model = runtime and _describe(runtime, split)
    data = without_idle_class_keys(settings.data)
    if not dataset.fold:
        data = {key: value for key, value in data.items() if key not in ("folds", "fold")}
    asked = [name, data, settings.recall, settings.store]
    changes = _changes(settings)
    if changes:
        asked.append(changes)
    request = digest(["evaluate", content_digest(file), model, split.fingerprint(), *asked])
    parent = Path("runs") if split.labelled else OUTPUTS / "submissions"
    folder = output_folder(settings.output, parent, name, split.name, request)
    dataset.check_output(folder)
    files = list(SCORED_FILES) if split.labelled else [SUBMISSION, AGNOSTIC_SUBMISSION]
    if settings.store:
        files.append(BEST_WEIGHTS)
    check_free(folder, files, request)

    result: dict[str, Any] = {"name": name, "request": request, "source": str(file.resolve()), **changes}
    with staged_output(folder) as stage:
        if runtime:
            log.info(f"{name}: {len(split.frames):,} {split.name} images on {runtime.description}")
            if settings.store:
                result |= _tune_second_look(settings, runtime, split, dataset.detection_cap)
            detections = detect(runtime, split, dataset.detection_cap, _matched(settings, runtime, split))
            timed = settings.speed and has_device_to_itself(runtime.device)
            result["profile"] = model_profile(runtime, timed)
        assert detections is not None
        if split.labelled:
            if runtime:
                written = write_predictions(stage, split, detections)
            else:  # rounding another tool's boxes would move them across IoU thresholds
                write_json(stage / PREDICTIONS, to_records(split, detections, rounded=False), indent=None)
                written = detections
            result |= record_scores(stage, dataset, split, written, settings.size_bins)
            result |= _thresholds(stage, settings, runtime, split, detections, dataset.detection_cap)
            result |= earlier_robustness(folder, result)
        else:
            result |= _submission(stage, dataset, split, detections)
        write_result(stage, result)
    if runtime and (kinds := chosen_kinds(settings.corruptions)):
        score_corruptions(folder, kinds, file, runtime, split, _matched(settings, runtime, split))
    return folder


def _tune_second_look(settings: EvaluateSettings, runtime: Runtime, split: Split, cap: int) -> dict[str, Any]:
    """For a model that looks twice, when it is scored or only when it predicts."""
    card = runtime.card
    if not (card.views.second_look or card.second_look) or settings.views.get("first_pass") is not None:
        return {}
    tuning = tune_second_look(runtime, split, cap, settings.recall, _matched(settings, runtime, split))
    if card.views.second_look:
        runtime.card = replace(card, views=tuning.card.views, recall_thresholds=None)
    else:
        runtime.card = replace(card, second_look=tuning.tuned)
    return {"second_look": tuning.figures}


def _changes(settings: EvaluateSettings) -> dict[str, Any]:
    """What the caller changed of the model or the predictions."""
    changes = without_idle_class_keys({"classes": settings.classes})
    if settings.nms_iou is not None:
        changes["nms_iou"] = settings.nms_iou
    return changes


def _matched(settings: EvaluateSettings, runtime: Runtime, split: Split) -> ClassMap:
    return match_classes(runtime.card.classes, split, settings.classes)


def _describe(runtime: Runtime, split: Split) -> list[Any]:
    """What decides a model's detections, beside its file."""
    card = runtime.card
    description = [card.image_size, card.views.differences(), runtime.description]
    if any(runtime.framing.needs_pieces((frame.width, frame.height)) for frame in split.frames):
        description.append("in pieces")
    return description


def _check(settings: EvaluateSettings, runtime: Runtime | None, split: Split) -> None:
    if settings.store and not (isinstance(runtime, TorchRuntime) and split.labelled):
        raise OpenwaterError("store=true needs .safetensors weights and a labelled split.")
    if settings.corruptions and not split.labelled:
        raise OpenwaterError(f"corruptions needs labels to score, and the {split.name} split has none.")
    if split.labelled and not split.class_counts().any():
        raise OpenwaterError(f"The {split.name} split has no labelled object to find.")
    if runtime:
        check_classes(runtime.card.classes, split, settings.classes)
        check_images(split)


def _thresholds(
    folder: Path,
    settings: EvaluateSettings,
    runtime: Runtime | None,
    split: Split,
    found: Sequence[Detections],
    cap: int,
) -> dict[str, Any]:
    """What each class finds at the thresholds that this split suggests, and at the model's own."""
    curves = recall_curves(split, found)
    if settings.store:
        assert isinstance(runtime, TorchRuntime)
        matched, card = _matched(settings, runtime, split), replace(runtime.card, detection_cap=cap)
        card = with_thresholds(card, split, found, settings.recall, matched)
        if settings.classes or split.labelled_as:
            log.info("The copy keeps the model's own class names. Give classes= again when you use it.")
        if runtime.size_is_given:
            card = taking_whole(card, [(frame.width, frame.height) for frame in split.frames])
        save_weights(folder / BEST_WEIGHTS, runtime.detector.state_dict(), card)
        chosen = thresholds_of(curves) | (mapped_card(card, matched).thresholds or {})
    else:
        chosen = thresholds_of(curves, settings.recall)
    write_plots(folder, curves, chosen)
    stored = runtime and mapped_card(runtime.card, _matched(settings, runtime, split)).thresholds
    sets = {"thresholds": chosen, "stored_thresholds": stored}
    return {
        key: {name: curves[name].at(least) for name, least in thresholds.items() if name in curves}
        for key, thresholds in sets.items()
        if thresholds
    }


def _submission(folder: Path, dataset: Dataset, split: Split, found: Sequence[Detections]) -> dict[str, Any]:
    write_submissions(folder, split, found, dataset.detection_cap)
    return {"submission": {"split": split.name, "images": len(found), "detection_cap": dataset.detection_cap}}
