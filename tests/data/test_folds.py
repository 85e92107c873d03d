"""`data.folds`: every image is val once, and no clip is on both sides."""

import json
from dataclasses import replace

import numpy as np
import pytest
from label_files import coco_labels, write, write_image
from support import frame

from openwater import datasets
from openwater.data.indexing.splitting import assign_folds
from openwater.errors import OpenwaterError

LENGTHS = {"train": [6, 5, 4, 3, 3, 2, 1], "val": [4, 2], "test": [2]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    top = tmp_path_factory.mktemp("flights")
    for split, lengths in LENGTHS.items():
        names = [f"{split}{clip}x_{step}" for clip, length in enumerate(lengths) for step in range(length)]
        for name in names:
            write_image(top / "images" / split / f"{name}.jpg")
        labels = coco_labels({name: [("boat", 1, 2, 30, 40), ("buoy", 50, 2, 60, 9)] for name in names})
        write(top / "annotations" / f"instances_{split}.json", json.dumps(labels))
    return top


def stems(split):
    return [one.path.stem for one in split.frames]


def test_each_image_of_train_and_val_is_held_out_once_with_its_whole_clip(root):
    supplied, folds = datasets.folder(root), [datasets.folder(root, folds=3, fold=n) for n in range(3)]
    pool = sorted(stems(supplied.split("train")) + stems(supplied.split("val")))
    assert sorted(stem for fold in folds for stem in stems(fold.split("val"))) == pool
    for fold in folds:
        train, val = stems(fold.split("train")), stems(fold.split("val"))
        assert (sorted(train + val), len(val)) == (pool, 10)
        assert {stem.partition("_")[0] for stem in train}.isdisjoint(stem.partition("_")[0] for stem in val)
        assert stems(fold.split("test")) == stems(supplied.split("test"))
    assert [(fold.fold.index, fold.fold.count) for fold in folds] == [(0, 3), (1, 3), (2, 3)]
    assert len({fold.fold.division for fold in folds}) == 1


def test_whatever_changes_the_scored_images_or_classes_is_another_division(root):
    changes = [{}, {"split_seed": 1}, {"folds": 4}, {"limit": 5}, {"classes": {"buoy": None}}]
    assert len({datasets.folder(root, **{"folds": 3} | keys).fold.division for keys in changes}) == len(
        changes
    )
    assert datasets.folder(root).fold is None


@pytest.mark.parametrize("seed", range(5))
def test_a_class_of_two_clips_is_learnt_in_every_fold(seed):
    frames = [
        replace(frame([[0, 0, 9, 9]], [int(clip < 2)], number=4 * clip + step), clip=str(clip))
        for clip in range(12)
        for step in range(4)
    ]
    folds = assign_folds(frames, 2, 3, seed)
    assert (np.bincount(folds).tolist(), folds[0] != folds[4]) == ([16] * 3, True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"folds": 3, "fold": 3}, "from 0 to 2, not 3"),
        ({"fold": 1}, "needs the number of folds"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": 3, "fold": [0, 1]}, "whole number"),
        ({"folds": 10}, "30 images form 9"),
        ({"folds": 3, "holdout": 0.2}, "data.holdout each choose val"),
        ({"folds": 3, "val_fraction": 0.5}, "data.val_fraction each choose val"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(root, keys, message):
    with pytest.raises(OpenwaterError, match=message):
        datasets.folder(root, **keys)
