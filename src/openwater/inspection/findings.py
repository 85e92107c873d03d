"""Everything that `inspect` reports, as the plain values of its result.json."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from openwater.data.augment.multiplication import SmallObjectMultiplication, count_objects
from openwater.data.classes import class_key
from openwater.data.index import Dataset, Frame, Split
from openwater.data.indexing.image_checks import image_problems
from openwater.inspection import reach

SIZE_EDGES = (0, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)


def main_split(dataset: Dataset) -> Split:
    """The split that sizes, samples and advice are about: train, if there is one."""
    return next(iter(dataset.splits.values()))


def check_all_images(dataset: Dataset) -> tuple[dict[Frame, str], list[str]]:
    """Each image's problem, and the splits that have labels alone, which is enough to score predictions."""
    problems: dict[Frame, str] = {}
    labels_only = []
    for name, split in dataset.splits.items():
        if any(frame.path.is_file() for frame in split.frames):
            problems |= image_problems(split)
        else:
            labels_only.append(name)
    return problems, labels_only


def findings(
    dataset: Dataset, image_size: int, levels: tuple[int, ...], som_copies: Mapping[str, int]
) -> dict[str, Any]:
    split = main_split(dataset)
    objects = reach.Objects.of(split)
    result: dict[str, Any] = {
        "name": dataset.name,
        "label_format": dataset.format,
        "classes": list(dataset.classes),
        "detection_cap": dataset.detection_cap,
        "splits": {name: _totals(each) for name, each in dataset.splits.items()},
        "image_size": image_size,
        "levels": list(levels),
        "main_split": split.name,
        "sizes": None,
        "choices": [],
        "som": _som_totals(split, som_copies),
        "repairs": [asdict(repair) | {"file": str(repair.file)} for repair in dataset.repairs],
        "overlaps": [asdict(overlap) for overlap in dataset.overlaps],
        "notes": list(dataset.notes),
        "advice": [f"There are no objects in {split.name}, so there is nothing to advise on."],
    }
    if len(objects.labels):
        options = reach.choices(objects, image_size, levels)
        result["sizes"] = _sizes(objects, dataset.classes, image_size, levels)
        result["choices"] = [asdict(option) for option in options]
        result["advice"] = reach.advice(objects, options, image_size, levels)
    return result


def _totals(split: Split) -> dict[str, Any]:
    per_frame = [len(frame.objects) for frame in split.frames]
    return {
        "labelled": split.labelled,
        "images": len(split.frames),
        "empty_images": per_frame.count(0),
        "clips": len({frame.clip for frame in split.frames} - {None}),
        "objects": sum(per_frame),
        "most_objects": max(per_frame),
        "ignore_regions": sum(int(frame.ignored.sum()) for frame in split.frames),
        "per_class": dict(zip(split.classes, split.class_counts().tolist(), strict=True)),
    }


def _sizes(
    objects: reach.Objects, classes: tuple[str, ...], image_size: int, levels: tuple[int, ...]
) -> dict[str, Any]:
    boxes = objects.at(image_size)
    sides, lost = reach.sides(boxes), reach.unreachable(boxes, levels)

    def describe(chosen: np.ndarray) -> dict[str, float]:
        low, median, high = np.percentile(sides[chosen], [10, 50, 90]).tolist()
        return {"p10": low, "median": median, "p90": high, "unreachable": float(lost[chosen].mean())}

    bins = np.digitize(sides, SIZE_EDGES) - 1
    return {
        **describe(np.ones(len(sides), bool)),
        "per_class": {classes[i]: describe(objects.labels == i) for i in np.unique(objects.labels)},
        "histogram": [
            {"from": edge, "objects": int((bins == i).sum()), "unreachable": int(lost[bins == i].sum())}
            for i, edge in enumerate(SIZE_EDGES)
        ],
    }


def _som_totals(split: Split, paper_copies: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """Class totals under each SOM that fits these classes, if every copy finds a free place."""
    recipes = {"som_balanced": SmallObjectMultiplication()}
    if set(map(class_key, paper_copies)) <= set(map(class_key, split.classes)):
        recipes = {"som": SmallObjectMultiplication(dict(paper_copies)), **recipes}
    totals, small = count_objects(split)
    return {
        name: dict(zip(split.classes, (totals + small * som.for_split(split).copies).tolist(), strict=True))
        for name, som in recipes.items()
    }
