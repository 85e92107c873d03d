"""The data that `evaluate` scores: all of a folder that names no split, but not what a model trained on."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from openwater import datasets
from openwater.building import build, locate
from openwater.data.index import Dataset, Frame
from openwater.data.indexing.folds import with_fold
from openwater.data.indexing.preparation import Draw, with_validation
from openwater.data.indexing.split_leaks import image_tag
from openwater.errors import OpenwaterError
from openwater.experiments.runs.result import read_labels
from openwater.experiments.runs.stored import Run
from openwater.outputs import LABELS, RECORD, RESULT, read_result

DRAW_KEYS = ("val_fraction", "split_seed", "regroup")  # each asks for val to be drawn
FOLDER_DEFAULTS = {name: one.default for name, one in inspect.signature(datasets.folder).parameters.items()}


@dataclass(frozen=True)
class Training:
    """What is known of a model's validation images, from its own file and from its run's folder."""

    tags: Collection[str] = ()  # of those images, if they were drawn. 0.1.0 stored none
    data: dict[str, Any] = field(default_factory=dict)  # the run's settings
    validated: list[Frame] = field(default_factory=list)

    @property
    def draw(self) -> Draw:
        data = FOLDER_DEFAULTS | self.data
        return Draw(*(data[key] for key in ("group_by", *DRAW_KEYS, "folds", "fold")))

    def validated_among(self, frames: list[Frame]) -> list[Frame]:
        """By path. If the folder has moved: by name, once the boxes show it to be the same, or by tag."""
        paths, named = {one.path for one in self.validated}, {one.name: one for one in self.validated}
        if paths and (found := [frame for frame in frames if frame.path.resolve() in paths]):
            return found
        namesakes = [frame for frame in frames if frame.name in named]
        if any(len(one.boxes) and one.boxes.tolist() == named[one.name].boxes.tolist() for one in namesakes):
            return namesakes
        tags = set(self.tags)
        return [frame for frame in frames if tags and image_tag(frame) in tags]

    def has_not_seen(self, val: list[Frame], validated: list[Frame]) -> bool:
        """A model that was validated on part of the supplied val may have been trained on the rest."""
        may_have_pooled = not self.data or self.draw.regroup or self.draw.folds
        if validated and may_have_pooled:
            return _paths(validated) == _paths(val)
        return _paths(validated) <= _paths(val)


def read_scored_data(
    config: dict[str, Any], split: str, training: Training, given_keys: Collection[str]
) -> Dataset:
    if split != "val" or locate(config["_target_"]) is not datasets.folder or config.get("holdout"):
        return build(config)
    data = FOLDER_DEFAULTS | config
    asks_to_draw = any(f"data.{key}" in given_keys or data[key] != FOLDER_DEFAULTS[key] for key in DRAW_KEYS)
    return build(config, divide=partial(_divide, training=training, asks_to_draw=asks_to_draw))


def find_training(file: Path, tags: Collection[str]) -> Training:
    if not (run := find_run(file)):
        return Training(tags)
    return Training(tags, run.settings.data if run.settings else {}, read_labels(run.path).frames)


def find_run(path: Path) -> Run | None:
    """The run that holds this model or these predictions, or that they came from."""
    seen, folder = set(), path.resolve() if path.is_dir() else path.resolve().parent
    while folder not in seen and (folder / RESULT).exists():
        seen.add(folder)
        try:
            result = read_result(folder)
        except OpenwaterError:  # some other program's file of that name
            break
        if (folder / RECORD).exists() and (folder / LABELS).exists():
            return Run(folder, result)
        if isinstance(result.get("source"), str):
            folder = Path(result["source"]).parent
    return None


def _divide(supplied: Dataset, draw: Draw, training: Training, asks_to_draw: bool) -> Dataset:
    """In place of `divide_as_drawn`."""
    if draw.folds:
        return _unseen_fold(supplied, draw, training)
    keeps_val = "val" in supplied.splits and not draw.regroup
    if "train" not in supplied.splits or (keeps_val and not training.tags and not training.draw.regroup):
        return with_validation(supplied, draw)
    whole = with_validation(supplied, draw._replace(fraction=1, regroup=True))
    pool = whole.splits["val"].frames
    own = training.validated_among(pool)
    if keeps_val and training.has_not_seen(supplied.splits["val"].frames, own):
        return with_validation(supplied, draw)
    if 0 < len(own) < len(pool):
        if draw.fraction == 1:
            return _noted(
                whole, "Val includes the images that the model was trained on, so scores read high."
            )
        if training.data.get("holdout"):  # it was validated on part of train, and its val was set aside
            return with_validation(supplied, training.draw)
        if training.data.get("limit") and draw == training.draw:  # the run saw only part of its val
            drawn = with_validation(supplied, draw)
            if _paths(own) <= _paths(drawn.split("val").frames):
                return drawn
        return _with_val(whole, own)
    if asks_to_draw or len(supplied.splits) > 1:
        return with_validation(supplied, draw)
    note = f"There is no validation split, so all {len(pool):,} images are val."
    if not own:
        note += (
            " If the model was trained on this folder, scores read high: give the data.val_fraction of its "
            f"training, which is {FOLDER_DEFAULTS['val_fraction']} by default."
        )
    return _noted(whole, note)


def _unseen_fold(supplied: Dataset, draw: Draw, training: Training) -> Dataset:
    folded = with_fold(supplied, draw)
    val = folded.split("val").frames
    own = _paths(training.validated_among([*folded.split("train").frames, *val]))
    saw_part = training.data.get("limit") and draw == training.draw
    if own and not (own <= _paths(val) if saw_part else own == _paths(val)):
        raise OpenwaterError(
            f"The model was trained on this folder, and not with data.fold={draw.fold} of {draw.folds} held "
            "out, so scores would read high. Without data.folds, it is scored on its own validation images."
        )
    return folded


def _with_val(whole: Dataset, frames: list[Frame]) -> Dataset:
    pool, held = whole.splits["val"], set(frames)
    splits = {
        "train": replace(pool, name="train", frames=[frame for frame in pool.frames if frame not in held]),
        "val": replace(pool, frames=frames),
    }
    return _noted(
        replace(whole, splits=whole.splits | splits),
        f"The model was trained on this folder, so val is the {len(frames):,} of {len(pool.frames):,} images "
        "that it was validated on. data.val_fraction=1 scores them all.",
    )


def _paths(frames: list[Frame]) -> set[Path]:
    return {frame.path for frame in frames}


def _noted(dataset: Dataset, note: str) -> Dataset:
    return replace(dataset, notes=[*dataset.notes, note])
