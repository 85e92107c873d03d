"""From the splits that the files give to those that a run uses, and what the user should know about them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from openwater.data.formats.tree import is_image, walk
from openwater.data.index import Dataset, Frame
from openwater.data.indexing.assembly import SPLITS, arrange_frames, with_background
from openwater.data.indexing.clips import with_similar_clips
from openwater.data.indexing.split_leaks import find_overlaps
from openwater.data.indexing.splitting import hold_out_anew, hold_out_clip_ends, limit_split
from openwater.errors import OpenwaterError

COCO_CAP = 100
CAP_HEADROOM = 1.5  # detections per object of the most crowded frame: some of the best are always false
SHARE_TOLERANCE = 0.25  # of val_fraction: a val that is further from it is explained


class Draw(NamedTuple):
    """How to make a validation split."""

    group_by: str
    fraction: float
    seed: int
    regroup: bool
    folds: int | None = None  # then val is one of these, whatever the fraction
    fold: int = 0


def with_validation(dataset: Dataset, draw: Draw) -> Dataset:
    """Hold out part of train if there is no val, or divide train and val anew if `regroup`."""
    group_by, fraction, seed, regroup, *_ = draw
    if "train" not in dataset.splits or ("val" in dataset.splits and not regroup):
        if seed and "train" in dataset.splits:
            raise OpenwaterError(
                f"data.split_seed={seed} would change nothing, since {dataset.name} has a val split of its "
                "own. Add data.regroup=true to divide train and val anew."
            )
        return dataset
    train, pool = dataset.splits["train"], pooled_frames(dataset)
    splits = {name: split for name, split in dataset.splits.items() if name == "test"}
    if fraction == 1:
        return replace(dataset, splits={"val": replace(train, name="val", frames=pool), **splits})
    if len(pool) < 2:
        return replace(dataset, notes=[*dataset.notes, "One image cannot be divided, so there is no val."])

    pool = with_similar_clips(pool, group_by)
    kept, held, cut_clip = hold_out_anew(pool, len(dataset.classes), fraction, seed)
    note = (
        f"{'Train and val were divided anew' if 'val' in dataset.splits else 'There is no validation split'}"
        f": val is {len(held):,} of {len(pool):,} images, drawn with data.split_seed={seed}. "
    )
    if cut_clip:
        note += f"Nearly all are one clip, '{cut_clip}', so it was cut in time and val will read high."
    else:
        note += describe_clips(pool)
    notes = [*dataset.notes, note]
    if abs(len(held) - fraction * len(pool)) > max(SHARE_TOLERANCE * fraction * len(pool), 1):
        notes.append(
            f"Val is {len(held) / len(pool):.0%} of the images, far from data.val_fraction={fraction}, "
            "because clips stay whole and every class is kept in train. "
            "A data.group_by that finds smaller clips would come nearer."
        )
    made = {"train": replace(train, frames=kept), "val": replace(train, name="val", frames=held)}
    return replace(dataset, splits=made | splits, notes=notes, has_drawn_val=True)


def pooled_frames(dataset: Dataset) -> list[Frame]:
    """Those of train and val, each once."""
    parts = [dataset.splits[name].frames for name in ("val", "train") if name in dataset.splits]
    if len(parts) == 1:
        return parts[0]
    return arrange_frames(list({frame.path: frame for part in parts for frame in part}.values()))


def describe_clips(frames: Sequence[Frame]) -> str:
    if clips := len({frame.clip for frame in frames} - {None}):
        return f"Every clip stays whole ({clips:,} found)."
    return "No clips were found. If the images come from videos, say how with data.group_by."


def with_holdout(dataset: Dataset, group_by: str, fraction: float) -> Dataset:
    """For choosing settings without looking at val: the end of each clip of train takes its place."""
    train = dataset.split("train")
    kept, held = hold_out_clip_ends(with_similar_clips(train.frames, group_by), fraction)
    if not kept or not held:
        raise OpenwaterError(f"data.holdout={fraction} cannot divide {len(train.frames)} training images.")
    splits = {"train": replace(train, frames=kept), "val": replace(train, name="val", frames=held)}
    note = f"Val is set aside. In its place are {len(held):,} training images, from the end of each clip."
    return replace(dataset, splits=splits, notes=[*dataset.notes, note], has_drawn_val=False)


def with_backgrounds(dataset: Dataset, folders: Mapping[str, Path]) -> Dataset:
    splits, notes = dict(dataset.splits), list(dataset.notes)
    for name, folder in folders.items():
        if not (images := list(filter(is_image, walk(folder)))):
            raise OpenwaterError(f"data.background.{name}={folder} holds no images.")
        splits[name] = with_background(dataset.split(name), images)
        notes.append(f"Added to {name} as empty background: {len(images):,} from {folder}.")
    return replace(dataset, splits=splits, notes=notes)


def finish_dataset(
    dataset: Dataset, limit: int | None, detection_cap: int | None, group_by: str | None
) -> Dataset:
    """Apply the limit, and say what is wrong with the result. `group_by` compares frames across splits."""
    crowd = max(len(frame.objects) for split in dataset.splits.values() for frame in split.frames)
    cap = detection_cap or COCO_CAP * max(1, math.ceil(crowd * CAP_HEADROOM / COCO_CAP))
    splits = {name: limit_split(dataset.splits[name], limit) for name in SPLITS if name in dataset.splits}
    labelled = replace(dataset, splits={name: split for name, split in splits.items() if split.labelled})
    if group_by and len(labelled.splits) > 1:
        frames = [frame for split in labelled.splits.values() for frame in split.frames]
        splits |= labelled.with_frames(with_similar_clips(frames, group_by)).splits
    dataset = replace(dataset, splits=splits, detection_cap=cap, overlaps=find_overlaps(splits.values()))
    return replace(dataset, notes=[*dataset.notes, *_warnings(dataset, offer_regroup=bool(group_by))])


def _warnings(dataset: Dataset, offer_regroup: bool) -> Iterator[str]:
    if dataset.repairs:
        actions = Counter(repair.action for repair in dataset.repairs)
        first = dataset.repairs[0]
        yield (
            f"Boxes were repaired: {', '.join(f'{n:,} {action}' for action, n in actions.items())}. "
            f"The first is in {first.file}, {first.place}; `openwater inspect` lists them all."
        )
    for kind in ("image", "clip"):
        for other in ("val", "test"):
            shared = [o for o in dataset.overlaps if o.kind == kind and {"train", other} <= o.frames.keys()]
            if shared:
                frames = sum(overlap.frames[other] for overlap in shared)
                kinds = kind if len(shared) == 1 else f"{kind}s"
                warning = (
                    f"Train and {other} share {len(shared):,} {kinds}, such as '{shared[0].name}', "
                    f"with {frames:,} of {other}'s {len(dataset.splits[other].frames):,} images. "
                    "Scores will read higher than on new flights."
                )
                if offer_regroup and other == "val":
                    warning += " data.regroup=true divides them anew, by clip."
                yield warning
    for name, effect in (("train", "cannot be learnt"), ("val", "cannot be scored")):
        if name in dataset.splits:
            counts = zip(dataset.classes, dataset.splits[name].class_counts(), strict=True)
            if lacking := [label for label, count in counts if not count]:
                yield f"{name.capitalize()} has no {' or '.join(lacking)}, which therefore {effect}."
