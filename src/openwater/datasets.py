"""The data sets that configs name with `_target_`. These names are stable."""

from dataclasses import replace
from pathlib import Path

from openwater.data.formats import coco
from openwater.data.index import Dataset
from openwater.data.synthetic import Scenes
from openwater.errors import OpenwaterError


def folder(root: str | Path = "data/seadronessee", limit: int | None = None) -> Dataset:
    """The data set under `root`, with at most `limit` images per split."""
    root = Path(root)
    splits = {}
    for name in ("train", "val", "test"):
        for file in [*root.glob(f"annotations/instances_{name}*.json"), *root.glob(f"instances_{name}.json")]:
            split = coco.read_split(name, file, root / "images" / name)
            if limit and limit < len(split.frames):
                split = replace(
                    split, frames=[split.frames[i * len(split.frames) // limit] for i in range(limit)]
                )
            splits[name] = split
    if not splits:
        raise OpenwaterError(
            f"There is no data in {root}. Download SeaDronesSee Object Detection v2 from https://macvi.org and "
            "unpack it there (annotations/instances_train.json, images/train/, …), or use data=synthetic."
        )
    return Dataset(root.resolve().name, next(iter(splits.values())).classes, splits)


def synthetic(
    train_images: int = 256,
    val_images: int = 64,
    width: int = 640,
    height: int = 360,
    object_scale: float = 2.0,
    seed: int = 0,
    limit: int | None = None,
) -> Dataset:
    """Generated sea scenes. With `limit`, only the first so many of each split are made."""
    if limit is not None:
        train_images, val_images = min(train_images, limit), min(val_images, limit)
    scenes = Scenes(train_images, val_images, width, height, object_scale, seed)
    return replace(folder(scenes.folder()), name="synthetic")
