"""The data sets that configs name with `_target_`. These names are stable; docs/data.md explains the keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from openwater.data.classes import Renames, with_classes
from openwater.data.generated import tpdnv as reconstruction
from openwater.data.generated.synthetic import Scenes
from openwater.data.index import Dataset
from openwater.data.indexing.folds import check_fold, divide_as_drawn, with_division_of_its_own
from openwater.data.indexing.preparation import Draw, finish_dataset, with_backgrounds, with_holdout
from openwater.data.indexing.reading import existing_path, locate_root, read_folder
from openwater.errors import OpenwaterError, check_count, check_number

VAL_FRACTION = 0.2


def folder(
    root: str | Path = "data/seadronessee",
    limit: int | None = None,
    *,
    format: str | None = None,
    labels: str | Path | Sequence[str | Path] | None = None,
    images: str | Path | None = None,
    names: str | Path | None = None,
    drawn_on: str | None = None,
    background: Mapping[str, str | Path | None] | None = None,
    group_by: str = "auto",
    val_fraction: float = VAL_FRACTION,
    split_seed: int = 0,
    regroup: bool = False,
    holdout: float = 0,
    folds: int | None = None,
    fold: int = 0,
    detection_cap: int | None = None,
    classes: Renames = None,
    single_class: bool = False,
    divide: Callable[[Dataset, Draw], Dataset] = divide_as_drawn,
) -> Dataset:
    """The data set under `root`, in any format that we read, with at most `limit` images per split.

    `divide` is no setting: `evaluate` passes its own way to choose val where the files name none.
    """
    _check_optional_counts(limit=limit, detection_cap=detection_cap)
    check_number("data.val_fraction", val_fraction, 0.001, 1)
    check_number("data.holdout", holdout, 0, 0.9)
    check_count("data.split_seed", split_seed, 0)
    check_fold(folds, fold)
    if folds and (holdout or val_fraction != VAL_FRACTION):
        key = "holdout" if holdout else "val_fraction"
        raise OpenwaterError(f"data.folds and data.{key} each choose val. Leave one out.")
    if isinstance(background, str | Path):
        background = {"train": background}
    empty_sea = {
        split: existing_path(f"background.{split}", path, locate_root(root)[0])
        for split, path in (background or {}).items()
        if path is not None
    }
    supplied = read_folder(
        root,
        format=format,
        labels=labels,
        images=images,
        names=names,
        drawn_on=drawn_on,
        group_by=group_by,
        skip=list(empty_sea.values()),
    )
    dataset = divide(supplied, Draw(group_by, val_fraction, split_seed, regroup, folds, fold))
    dataset = with_backgrounds(with_holdout(dataset, group_by, holdout) if holdout else dataset, empty_sea)
    keeps_supplied_val = "val" in supplied.splits and not (regroup or holdout or folds)
    dataset = with_classes(dataset, classes, single_class)  # only now, so that no map moves an image to val
    mapped = [own.label for own in dataset.split("val").labelled_as] if folds else []
    dataset = with_division_of_its_own(dataset, dataset.classes, mapped, limit, "val" in empty_sea)
    return finish_dataset(dataset, limit, detection_cap, group_by if keeps_supplied_val else None)


def synthetic(
    train_images: int = 256,
    val_images: int = 64,
    width: int = 640,
    height: int = 360,
    object_scale: float = 2.0,
    seed: int = 0,
    limit: int | None = None,
    *,
    classes: Renames = None,
    single_class: bool = False,
    folds: int | None = None,
    fold: int = 0,
) -> Dataset:
    """Generated sea scenes. With `limit`, only the first so many of each split are made."""
    _check_optional_counts(limit=limit)
    scenes = Scenes(train_images, val_images, width, height, object_scale, seed)
    if limit is not None:
        scenes = replace(scenes, train_images=min(train_images, limit), val_images=min(val_images, limit))
    dataset = folder(scenes.folder(), classes=classes, single_class=single_class, folds=folds, fold=fold)
    return replace(dataset, name="synthetic")


def tpdnv(
    root: str | Path = "data/tpdnv",
    limit: int | None = None,
    *,
    tinyperson: str | Path | None = None,
    dior: str | Path | None = None,
    nwpu: str | Path | None = None,
    max_object_size: float = 32,
    source_images: int | None = 592,
    views: int = 4,
    min_scale: float = 0.5,
    min_crop: float = 0.6,
    min_visible: float = 0.5,
    val_fraction: float = 0.1,
    test_fraction: float = 0.2,
    seed: int = 0,
    detection_cap: int | None = None,
    classes: Renames = None,
    single_class: bool = False,
) -> Dataset:
    """A reconstruction of MFEF-YOLO's TPDNV from the user's copies of its sources. See docs/tpdnv.md."""
    _check_optional_counts(limit=limit, detection_cap=detection_cap)
    recipe = reconstruction.Recipe(
        max_object_size,
        source_images,
        views,
        min_scale,
        min_crop,
        min_visible,
        val_fraction,
        test_fraction,
        seed,
    )
    given = {"tinyperson": tinyperson, "dior": dior, "nwpu": nwpu}
    sources = reconstruction.read_sources(Path(str(root)).expanduser().resolve(), given)
    built = read_folder(reconstruction.build(sources, recipe))
    dataset = replace(
        built,
        name="tpdnv",
        notes=[
            reconstruction.describe_totals(built),
            *(note for source in sources.values() for note in source.notes),
        ],
        repairs=[repair for source in sources.values() for repair in source.repairs],
        folders=(*built.folders, *(path for source in sources.values() for path in source.folders)),
    )
    return finish_dataset(with_classes(dataset, classes, single_class), limit, detection_cap, group_by=None)


def _check_optional_counts(**values: int | None) -> None:
    for key, value in values.items():
        if value is not None:
            check_count(f"data.{key}", value, 1)
