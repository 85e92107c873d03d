"""The `evaluate` command: a model's or another tool's detections on a split, as a row for a report."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from openwater.api.open_model import open_model
from openwater.api.profile import model_profile
from openwater.boxes import Detections
from openwater.building import build
from openwater.console import print_table
from openwater.data.index import Dataset, Split
from openwater.data.indexing.image_checks import check_images
from openwater.errors import OpenwaterError, check_number
from openwater.evaluation.predictions import (
    AGNOSTIC_SUBMISSION,
    SUBMISSION,
    check_units,
    read_predictions,
    write_submissions,
)
from openwater.evaluation.recall_plots import FALSE_ALARMS_PLOT, PRECISION_PLOT, write_plots
from openwater.evaluation.thresholds import recall_curves, thresholds_of
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.result import record_scores, write_predictions, write_result
from openwater.files import write_file
from openwater.hardware import has_device_to_itself
from openwater.inference.calibration import taking_whole, with_thresholds
from openwater.inference.runtimes import Runtime, TorchRuntime, model_file
from openwater.inference.scoring import check_classes, detect
from openwater.inference.weights import BEST_WEIGHTS, save_weights
from openwater.outputs import (
    LABELS,
    OUTPUTS,
    PREDICTIONS,
    check_free,
    content_digest,
    given_path,
    name_of,
    output_folder,
    staged_output,
)

log = logging.getLogger(__name__)

SCORED_FILES = (PREDICTIONS, LABELS, FALSE_ALARMS_PLOT, PRECISION_PLOT)
METRIC_COLUMNS = {name: (name, ".3f") for name in ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10")}
POINT_COLUMNS = {
    "threshold": ("Threshold", ".3f"),
    "recall": ("Recall", ".3f"),
    "precision": ("Precision", ".3f"),
    "false_alarms_per_frame": ("False alarms per frame", ".2f"),
}


def evaluate(settings: dict[str, Any]) -> None:
    if bool(settings["weights"]) == bool(settings["predictions"]):
        raise OpenwaterError("Give either weights=PATH or predictions=FILE. --help has examples.")
    if settings["recall"] is not None:
        check_number("recall", settings["recall"], 0, 1)
    # Here `recall` chooses thresholds, and needs no stored ones.
    runtime = open_model(settings | {"recall": None}) if settings["weights"] else None
    file = model_file(Path(settings["weights"])) if runtime else given_path(settings, "predictions")
    dataset = build(settings["data"])
    split = dataset.split(str(settings["split"]))
    for note in dataset.notes:
        log.warning(note)
    _check(settings, runtime, split)
    detections = None if runtime else read_predictions(file, split)
    if detections:
        check_units(detections, split, file)

    name = str(settings["name"] or name_of(file))
    model = runtime and _describe(runtime, split)
    asked = [name, *(settings[key] for key in ("data", "recall", "store"))]
    request = digest(["evaluate", content_digest(file), model, split.fingerprint(), *asked])
    parent = Path("runs") if split.labelled else OUTPUTS / "submissions"
    folder = output_folder(settings["output"], parent, name, split.name, request)
    dataset.check_output(folder)
    files = SCORED_FILES if split.labelled else (SUBMISSION, AGNOSTIC_SUBMISSION)
    check_free(folder, [*files, *[BEST_WEIGHTS] * settings["store"]], request)

    result: dict[str, Any] = {"name": name, "request": request, "source": str(file.resolve())}
    with staged_output(folder) as stage:
        if runtime:
            log.info(f"{name}: {len(split.frames):,} {split.name} images on {runtime.description}")
            detections = detect(runtime, split, dataset.detection_cap)
            timed = settings["speed"] and has_device_to_itself(runtime.device)
            result["profile"] = model_profile(runtime, timed)
        assert detections is not None
        if split.labelled:
            if runtime:
                result |= record_scores(stage, dataset, split, write_predictions(stage, split, detections))
            else:  # rounding another tool's boxes would move them across IoU thresholds
                write_file(stage / PREDICTIONS, file.read_bytes())
                result |= record_scores(stage, dataset, split, detections)
            result |= _thresholds(stage, settings, runtime, split, detections)
        else:
            result |= _submission(stage, dataset, split, detections)
        write_result(stage, result)
    _show(result, settings["recall"])
    log.info(f"Written to {folder}")


def _describe(runtime: Runtime, split: Split) -> list[Any]:
    """What decides a model's detections, beside its file."""
    card = runtime.card
    description = [card.image_size, card.views.differences(), runtime.description]
    if any(runtime.framing.needs_pieces((frame.width, frame.height)) for frame in split.frames):
        description.append("in pieces")
    return description


def _check(settings: dict[str, Any], runtime: Runtime | None, split: Split) -> None:
    if type(settings["store"]) is not bool:
        raise OpenwaterError(f"store is true or false, not {settings['store']}.")
    if settings["store"] and not (isinstance(runtime, TorchRuntime) and split.labelled):
        raise OpenwaterError("store=true needs .safetensors weights and a labelled split.")
    if split.labelled and not split.class_counts().any():
        raise OpenwaterError(f"The {split.name} split has no labelled object to find.")
    if runtime:
        check_classes(runtime.card.classes, split)
        check_images(split)


def _thresholds(
    folder: Path, settings: dict[str, Any], runtime: Runtime | None, split: Split, found: Sequence[Detections]
) -> dict[str, Any]:
    """What each class finds at the thresholds that this split suggests, and at the model's own."""
    curves = recall_curves(split, found)
    if settings["store"]:
        assert isinstance(runtime, TorchRuntime)
        card = with_thresholds(runtime.card, split, found, settings["recall"])
        if runtime.size_is_given:
            card = taking_whole(card, [(frame.width, frame.height) for frame in split.frames])
        save_weights(folder / BEST_WEIGHTS, runtime.detector.state_dict(), card)
        chosen = thresholds_of(curves) | (card.thresholds or {})
    else:
        chosen = thresholds_of(curves, settings["recall"])
    write_plots(folder, curves, chosen)
    sets = {"thresholds": chosen, "stored_thresholds": runtime and runtime.card.thresholds}
    return {
        key: {name: curves[name].at(least) for name, least in thresholds.items() if name in curves}
        for key, thresholds in sets.items()
        if thresholds
    }


def _submission(folder: Path, dataset: Dataset, split: Split, found: Sequence[Detections]) -> dict[str, Any]:
    write_submissions(folder, split, found, dataset.detection_cap)
    return {"submission": {"split": split.name, "images": len(found), "detection_cap": dataset.detection_cap}}


def _show(result: dict[str, Any], recall: float | None) -> None:
    if "submission" in result:
        log.info(
            f"The split has no labels to score. Submit {SUBMISSION}, or {AGNOSTIC_SUBMISSION} for the track "
            f"without classes. Each has at most {result['submission']['detection_cap']} detections per image."
        )
        return
    metrics = result["metrics"]
    log.info(f"COCO's metrics, with at most {metrics['detection_cap']} detections per image and class:")
    print_table("Class", METRIC_COLUMNS, metrics["per_class"] | {"all classes": metrics})
    paper = "P {P:.3f}, R {R:.3f}, mAP50 {mAP50:.3f}, mAP50:95 {mAP50_95:.3f}".format(**metrics["paper"])
    log.info(f"The papers' metrics: {paper}\n")
    aim = "the best F2 score" if recall is None else f"a recall of {recall}"
    headings = {
        "thresholds": f"At the thresholds that give {aim} on this split:",
        "stored_thresholds": "At the model's stored thresholds:",
    }
    for key, heading in headings.items():
        if key in result:
            log.info(heading)
            print_table("Class", POINT_COLUMNS, result[key])
