"""The data that `evaluate` scores: all of a folder that names no split, but not what a run trained on."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from openwater import datasets
from openwater.building import build, locate
from openwater.data.index import Dataset, Frame
from openwater.data.indexing.preparation import Draw, with_validation
from openwater.experiments.runs.result import read_labels
from openwater.experiments.runs.stored import Run
from openwater.outputs import LABELS, RECORD, RESULT, read_result

DRAW_KEYS = ("val_fraction", "split_seed", "regroup")  # each asks for val to be drawn
FOLDER_DEFAULTS = {name: one.default for name, one in inspect.signature(datasets.folder).parameters.items()}


@dataclass(frozen=True)
class Training:
    """What a run's folder says of the data that its model saw."""

    folder: Path
    data: dict[str, Any]  # its settings
    validated: list[Frame]

    @property
    def draw(self) -> Draw:
        data = FOLDER_DEFAULTS | self.data
        return Draw(data["group_by"], data["val_fraction"], data["split_seed"], data["regroup"])

    def validated_among(self, frames: list[Frame]) -> list[Frame]:
        """By path or, if the folder has moved, by name once the boxes show that it is the same folder."""
        paths = {frame.path for frame in self.validated}
        named = {frame.name: frame for frame in self.validated}
        is_same_folder = any(
            len(frame.boxes) and frame.boxes.tolist() == named[frame.name].boxes.tolist()
            for frame in frames
            if frame.name in named
        )
        return [f for f in frames if (is_same_folder and f.name in named) or f.path.resolve() in paths]


def read_scored_data(config: dict[str, Any], split: str, file: Path, given: Collection[str]) -> Dataset:
    """`file` holds the model or the predictions, and `given` has the keys that the caller set."""
    if split != "val" or locate(config["_target_"]) is not datasets.folder or config.get("holdout"):
        return build(config)
    data = FOLDER_DEFAULTS | config
    asks_to_draw = any(f"data.{key}" in given or data[key] != FOLDER_DEFAULTS[key] for key in DRAW_KEYS)
    return build(config, divide=partial(_divide, training=find_training(file), asks_to_draw=asks_to_draw))


def find_training(file: Path) -> Training | None:
    """That of the run which holds this file, or from which it was exported or tuned."""
    seen, folder = set(), file.resolve().parent
    while folder not in seen and (folder / RESULT).exists():
        seen.add(folder)
        result = read_result(folder)
        if (folder / RECORD).exists() and (folder / LABELS).exists():
            settings = Run(folder, result).settings
            return Training(folder, settings.data if settings else {}, read_labels(folder).frames)
        if isinstance(result.get("source"), str):
            folder = Path(result["source"]).parent
    return None


def _divide(supplied: Dataset, draw: Draw, training: Training | None, asks_to_draw: bool) -> Dataset:
    """In place of `with_validation`."""
    regroups = draw.regroup or bool(training and training.draw.regroup)
    if "train" not in supplied.splits or ("val" in supplied.splits and not regroups):
        return with_validation(supplied, draw)
    whole = with_validation(supplied, draw._replace(fraction=1, regroup=True))
    pool = whole.splits["val"].frames
    if training and (own := training.validated_among(pool)) and len(own) < len(pool):
        if draw.fraction == 1:
            note = f"Val includes images that {training.folder.name} was trained on, so scores read high."
            return replace(whole, notes=[*whole.notes, note])
        if training.data.get("limit") and draw == training.draw:  # the run saw only part of its val
            drawn = with_validation(supplied, draw)
            if {frame.path for frame in own} <= {frame.path for frame in drawn.split("val").frames}:
                return drawn
        return _with_val(whole, own, training)
    if asks_to_draw or len(supplied.splits) > 1:
        return with_validation(supplied, draw)
    note = (
        f"There is no validation split, so all {len(pool):,} images are val. If the model was trained on "
        "this folder, that reads high: give the data.val_fraction of its training, which is "
        f"{FOLDER_DEFAULTS['val_fraction']} by default."
    )
    return replace(whole, notes=[*whole.notes, note])


def _with_val(whole: Dataset, frames: list[Frame], training: Training) -> Dataset:
    pool, held = whole.splits["val"], set(frames)
    splits = {
        "train": replace(pool, name="train", frames=[frame for frame in pool.frames if frame not in held]),
        "val": replace(pool, frames=frames),
    }
    note = (
        f"{training.folder.name} was trained on this folder, so val is the {len(frames):,} of "
        f"{len(pool.frames):,} images that it was validated on. data.val_fraction=1 scores them all."
    )
    return replace(whole, splits=whole.splits | splits, notes=[*whole.notes, note])
