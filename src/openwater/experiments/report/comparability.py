"""Why a run's figures cannot be held against the published ones."""

from openwater.experiments.report.comparisons import Entry
from openwater.experiments.report.defaults import differences
from openwater.experiments.runs.stored import Run
from openwater.experiments.sweeps.protocol import TrainingProtocol

TRAINING_IMAGES, VALIDATION_IMAGES = 8930, 1547
CLASSES = {"swimmer", "boat", "jetski", "life_saving_appliances", "buoy"}
READS_A_FOLDER = "openwater.datasets.folder"  # other data sets are generated
PRECISION = "fp32"  # MFEF-YOLO turns mixed precision off, and DFLM-YOLO's text does not say


def find_departures(entry: Entry, data: str | None = None) -> list[str]:
    """How a published row's runs differ from the papers' experiment, on the `data` that its table names."""
    assert entry.protocol
    of_data = ["the paper's TPDNV was never released"] if data == "tpdnv" else _data_departures(entry.runs[0])
    of_training = (reason for run in entry.runs for reason in _training_departures(run, entry.protocol))
    return of_data + list(dict.fromkeys(of_training))


def _data_departures(run: Run) -> list[str]:
    trained_on, scored_on = run.get("training", "images") or 0, run.get("data", "images")
    is_full_size = (trained_on, scored_on) == (TRAINING_IMAGES, VALIDATION_IMAGES)
    if is_full_size and set(run.metrics["per_class"]) == CLASSES and _keeps_supplied_splits(run):
        return []
    return [
        f"the data is {run.get('data', 'name')} with {trained_on:,} training "
        f"and {scored_on:,} validation images, "
        f"not SeaDronesSee's official {TRAINING_IMAGES:,} and {VALIDATION_IMAGES:,}"
    ]


def _keeps_supplied_splits(run: Run) -> bool:
    data = run.settings.data if run.settings else {}
    return data.get("_target_") == READS_A_FOLDER and not data.get("regroup")


def _training_departures(run: Run, protocol: TrainingProtocol) -> list[str]:
    if not (settings := run.settings):
        return ["its config.yaml is missing"]
    used = settings.recipe | {"image_size": settings.image_size}
    wanted = protocol.recipe | {"image_size": protocol.image_size}
    found = [f"{key} is {value}, not {other}" for key, (value, other) in differences(used, wanted).items()]
    precisions = run.get("training", "precisions") or [run.get("training", "precision") or PRECISION]
    if reduced := [precision for precision in precisions if precision != PRECISION]:
        found.append(f"it trained in {' and '.join(reduced)}, not in MFEF-YOLO's {PRECISION}")
    if settings.resolution:
        found.append("it used crops or several views of a frame")
    if settings.weights or (settings.has_pretrained_backbone and not protocol.pretrained):
        found.append("it started from trained weights")
    elif protocol.pretrained and not settings.has_pretrained_backbone:
        found.append("its backbone was not pretrained")
    if settings.trainer.get("limit_train_batches"):
        found.append("its epochs were cut short")
    if run.get("training", "stopped_early"):
        found.append("it stopped early")
    if protocol.augmentation is None:
        found.append("its experiment is none of openwater's, so its augmentation cannot be checked")
    elif differences(settings.augmentation, protocol.augmentation):
        found.append("the augmentation is not the row's own")
    return found
