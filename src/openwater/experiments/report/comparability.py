"""Why a run's figures cannot be held against the published ones."""

from functools import cache
from typing import Any

from openwater.config.composing import Configs, resolve_config
from openwater.errors import OpenwaterError
from openwater.experiments.report.comparisons import Entry
from openwater.experiments.runs.stored import Run
from openwater.experiments.sweeps.tables import Row

TRAINING_IMAGES, VALIDATION_IMAGES = 8930, 1547
CLASSES = {"swimmer", "boat", "jetski", "life_saving_appliances", "buoy"}


def departures(entry: Entry, data: str | None = None) -> list[str]:
    """How a row's runs differ from the papers' experiment, on the `data` that its table names."""
    run = entry.runs[0]
    of_data = ["the paper's TPDNV was never released"] if data == "tpdnv" else _data_departures(run)
    return of_data + _training_departures(run, entry.row)


def has_own_recipe(row: Row) -> bool:
    return bool(_intended(row)["recipe"] != _composed(())["recipe"])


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


def _training_departures(run: Run, row: Row) -> list[str]:
    if not (settings := run.settings):
        return ["its config.yaml is missing"]
    papers = _intended(row)
    used = settings["recipe"] | {"image_size": settings["image_size"]}
    wanted = papers["recipe"] | {"image_size": papers["image_size"]}
    found = [
        f"{key} is {value}, not {wanted.get(key)}" for key, value in used.items() if value != wanted.get(key)
    ]
    if run.resolution:
        found.append("it used crops or several views of a frame")
    is_pretrained, should_be = (bool(one["backbone"].get("pretrained")) for one in (settings, papers))
    if settings["weights"] or is_pretrained > should_be:
        found.append("it started from trained weights")
    elif is_pretrained < should_be:
        found.append("its backbone was not pretrained")
    if settings["trainer"].get("limit_train_batches"):
        found.append("its epochs were cut short")
    try:
        augmentation = _composed(tuple(row.arguments()))["augmentation"]
    except OpenwaterError:
        return [*found, "its experiment is none of openwater's, so its augmentation cannot be checked"]
    if any(value != augmentation.get(key) for key, value in settings["augmentation"].items()):
        found.append("the augmentation is not the row's own")
    return found


def _intended(row: Row) -> dict[str, Any]:
    """The settings of the row's experiment, if it is one of ours, without the row's overrides."""
    is_ours = row.experiment in Configs().options("experiment")
    return _composed((f"experiment={row.experiment}",) if is_ours else ())


@cache
def _composed(arguments: tuple[str, ...]) -> dict[str, Any]:
    """Without arguments, the papers' recipe."""
    return dict(resolve_config(Configs().compose("train", arguments)[0]))
