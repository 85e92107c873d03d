"""Cross-validation: train and val are pooled and divided by whole clips, and one fold is val."""

import hashlib
import json
from collections import Counter
from dataclasses import replace
from typing import Any

from openwater.data.index import Dataset, Fold
from openwater.data.indexing.clips import with_similar_clips
from openwater.data.indexing.preparation import Draw, describe_clips, pooled_frames, with_validation
from openwater.data.indexing.splitting import assign_folds
from openwater.errors import OpenwaterError, check_count

MOST_FOLDS = 100
UNEVEN_RATIO = 2  # of the largest fold to the smallest, beyond which a note explains it


def check_fold(folds: int | None, fold: int) -> None:
    check_count("data.fold", fold, 0)
    if folds is None:
        if fold:
            raise OpenwaterError(f"data.fold={fold} needs the number of folds, as in data.folds=5.")
        return
    check_count("data.folds", folds, 2)
    if folds > MOST_FOLDS:
        raise OpenwaterError(f"data.folds is at most {MOST_FOLDS}, not {folds}.")
    if fold >= folds:
        raise OpenwaterError(f"With data.folds={folds}, data.fold is from 0 to {folds - 1}, not {fold}.")


def divide_as_drawn(dataset: Dataset, draw: Draw) -> Dataset:
    return with_fold(dataset, draw) if draw.folds else with_validation(dataset, draw)


def with_fold(dataset: Dataset, draw: Draw) -> Dataset:
    """Test stays as it is."""
    assert draw.folds
    train = dataset.split("train")
    pool = with_similar_clips(pooled_frames(dataset), draw.group_by)
    folds = assign_folds(pool, len(dataset.classes), draw.folds, draw.seed)
    held = [frame for frame, fold in zip(pool, folds, strict=True) if fold == draw.fold]
    kept = [frame for frame, fold in zip(pool, folds, strict=True) if fold != draw.fold]
    notes = [
        f"Val is data.fold={draw.fold} of {draw.folds} folds: {len(held):,} of the {len(pool):,} images of "
        f"{' and '.join(name for name in dataset.splits if name != 'test')}. {describe_clips(pool)}"
    ]
    sizes = Counter(folds).values()
    if max(sizes) > UNEVEN_RATIO * min(sizes):
        notes.append(
            f"The folds have from {min(sizes):,} to {max(sizes):,} images, because clips stay whole. "
            "Fewer folds, or a data.group_by that finds smaller clips, would be more even."
        )
    made = {"train": replace(train, frames=kept), "val": replace(train, name="val", frames=held)}
    return replace(
        dataset,
        splits=made | {name: split for name, split in dataset.splits.items() if name == "test"},
        notes=[*dataset.notes, *notes],
        has_drawn_val=True,
        fold=Fold(draw.fold, draw.folds, _digest(replace(train, frames=pool).fingerprint(), folds)),
    )


def with_division_of_its_own(dataset: Dataset, *changes: Any) -> Dataset:
    """For whatever changes every fold's val after it was divided, since those scores are not comparable."""
    if not dataset.fold:
        return dataset
    return replace(dataset, fold=replace(dataset.fold, division=_digest(dataset.fold.division, *changes)))


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]
