"""Why a run's figures cannot be held against the published ones."""

from functools import cache
from typing import Any

from openwater.errors import OpenwaterError
from openwater.experiments.configs import Configs, plain
from openwater.experiments.report.comparisons import Entry
from openwater.experiments.report.runs import Run

TRAINING_IMAGES, VALIDATION_IMAGES = 8930, 1547
CLASSES = {"swimmer", "boat", "jetski", "life_saving_appliances", "buoy"}


def departures(entry: Entry) -> list[str]:
    """How a row's runs differ from the papers' experiment. With none, the figures are comparable."""
    run = entry.runs[0]
    return _data_departures(run) + _training_departures(run, tuple(entry.row.arguments()))


def _data_departures(run: Run) -> list[str]:
    trained_on, scored_on = run.get("training", "images") or 0, run.get("data", "images")
    is_full_size = (trained_on, scored_on) == (TRAINING_IMAGES, VALIDATION_IMAGES)
    if is_full_size and set(run.get("metrics", "per_class")) == CLASSES and not _is_resplit(run):
        return []
    return [
        f"the data is {run.get('data', 'name')} with {trained_on:,} training "
        f"and {scored_on:,} validation images, "
        f"not SeaDronesSee's official {TRAINING_IMAGES:,} and {VALIDATION_IMAGES:,}"
    ]


def _is_resplit(run: Run) -> bool:
    data = run.settings.get("data", {})
    return bool(data.get("regroup")) or data.get("_target_") != _composed(())["data"]["_target_"]


def _training_departures(run: Run, arguments: tuple[str, ...]) -> list[str]:
    if not (settings := run.settings):
        return ["its config.yaml is missing"]
    papers = _composed(())
    used = settings["recipe"] | {"image_size": settings["image_size"]}
    wanted = papers["recipe"] | {"image_size": papers["image_size"]}
    found = [
        f"{key} is {value}, not {wanted.get(key)}" for key, value in used.items() if value != wanted.get(key)
    ]
    if settings["weights"] or settings["backbone"].get("pretrained"):
        found.append("it started from trained weights")
    if settings["trainer"].get("limit_train_batches"):
        found.append("its epochs were cut short")
    try:
        augmentation = _composed(arguments)["augmentation"]
    except OpenwaterError:
        return [*found, "its experiment is none of openwater's, so its augmentation cannot be checked"]
    if any(value != augmentation.get(key) for key, value in settings["augmentation"].items()):
        found.append("the augmentation is not the row's own")
    return found


@cache
def _composed(arguments: tuple[str, ...]) -> dict[str, Any]:
    """Without arguments, the papers' recipe."""
    return dict(plain(Configs().compose("train", [*arguments, "recipe=paper"])[0]))
