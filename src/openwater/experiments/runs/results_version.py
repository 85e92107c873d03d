"""One number that rises whenever a change to openwater changes what a run gives.

tests/test_results_version.py fails when reference outputs move and the number has not. Runs that 0.1.0
stored have version 1.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tifffile

from openwater.building import build
from openwater.data.classes import match_classes
from openwater.data.index import Frame
from openwater.experiments.runs.job import Job
from openwater.inference.weights import read_weights, without_downloads
from openwater.models.build import build_detector
from openwater.training.counterparts import Counterpart
from openwater.training.finetune import counterparts_in

PNG_BIT_DEPTH = 24  # the offset of that byte


class Change(NamedTuple):
    what: str
    affects: Callable[[Job], bool] = lambda job: True


def _frames(job: Job) -> list[Frame]:
    return [frame for name in ("train", "val") for frame in job.dataset.split(name).frames]


def _is_deep(path: Path) -> bool:
    if path.suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            return file.pages.first.dtype != "uint8" or file.pages.first.samplesperpixel not in (1, 3)
    if path.suffix.lower() == ".png":
        with path.open("rb") as png:
            return png.read(PNG_BIT_DEPTH + 1)[-1] > 8
    return False


def _validates_in_pieces(job: Job) -> bool:
    side = job.card.frame_side or 0
    return any(max(frame.width, frame.height) > 2 * side for frame in job.dataset.split("val").frames)


def _trains_on_a_scrap(job: Job) -> bool:
    recipe, images = build(job.settings.recipe), len(job.dataset.split("train").frames)
    limit = job.settings.trainer.limit_train_batches
    return any(
        recipe.ends_in_scrap(epoch, images) and (not limit or limit >= len(recipe.windows(epoch, images)))
        for epoch in range(recipe.epochs)
    )


def _started_otherwise(job: Job) -> bool:
    """Every tensor of the same name and shape was loaded, and each class of exactly the same name."""
    if not job.settings.weights:
        return False
    (stored, card), classes = read_weights(job.settings.weights), job.dataset.classes
    matched = match_classes(card.classes, job.dataset.split("train"))
    for row, name in enumerate(classes):
        if matched.members(row) != [number for number, old in enumerate(card.classes) if old == name]:
            return True
    detector = build_detector(without_downloads(job.card.architecture), len(card.classes))
    then = {
        name: Counterpart(name)
        for name, tensor in detector.state_dict().items()
        if name in stored and stored[name].shape == tensor.shape
    }
    return then != counterparts_in(stored, card, detector, job.trusted_modules)


CHANGES = {  # by the version that brought each
    2: Change(
        "pictures with more than 8 bits or a fourth band keep their contrast",
        lambda job: any(_is_deep(frame.path) for frame in _frames(job)),
    ),
    3: Change("very large validation frames are searched in pieces", _validates_in_pieces),
    4: Change("the few images left over in an epoch join the update before them", _trains_on_a_scrap),
    5: Change(
        "fine-tuning loads only true counterparts, and keeps classes whatever their case", _started_otherwise
    ),
}
RESULTS_VERSION = max(CHANGES)


def changes_since(version: int, job: Job) -> list[str]:
    """What would make this job's result differ from that of a run stored under `version`."""
    if version > RESULTS_VERSION:
        return ["a later openwater trained it"]
    return [change.what for number, change in CHANGES.items() if number > version and change.affects(job)]
