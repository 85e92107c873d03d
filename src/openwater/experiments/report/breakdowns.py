"""Each row's accuracy by object size, altitude and gimbal pitch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from openwater.evaluation.breakdowns import CONDITIONS
from openwater.evaluation.matches import list_objects
from openwater.experiments.report.analyses import Analyses
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.measures import COCO, Measure
from openwater.experiments.report.significance import Spread
from openwater.experiments.runs.stored import Run

SIZES = {"APs": "< 32² px", "APm": "32²–96² px", "APl": "≥ 96² px"}


class Band(NamedTuple):
    name: str
    objects: int | None  # unknown without the labels
    figures: dict[Entry, Spread | None]


class Breakdown(NamedTuple):
    title: str
    measure: str
    bands: list[Band]  # that have objects


def compute_breakdowns(comparison: Comparison, analyses: Analyses) -> list[Breakdown]:
    entries = comparison.scored
    split = analyses.splits.get(entries[0].fingerprint)
    sizes = [
        Band(name, None, {entry: entry.spread(Measure(key, COCO, ("metrics", key))) for entry in entries})
        for key, name in SIZES.items()
    ]
    found = [Breakdown("Object size", "AP", sizes)]
    if split:
        objects = list_objects(split)
        areas = np.concatenate([frame.areas[~frame.ignored] for frame in split.frames])
        counts = np.bincount(np.digitize(areas, [32**2, 96**2]), minlength=len(SIZES))
        sizes[:] = [band._replace(objects=int(count)) for band, count in zip(sizes, counts, strict=True)]
        for condition in CONDITIONS:
            of_object = condition.bands(split)[objects.frames]
            bands = []
            for index, name in enumerate(condition.band_names):
                in_band = partial(_map50_in_band, analyses, condition.attribute, index)
                figures = {entry: entry.spread_of(in_band) for entry in entries}
                bands.append(Band(name, int((of_object == index).sum()), figures))
            found.append(Breakdown(condition.title, "mAP50", bands))
    filled = (
        part._replace(bands=[band for band in part.bands if any(band.figures.values())]) for part in found
    )
    return [part for part in filled if part.bands]


def _map50_in_band(analyses: Analyses, attribute: str, band: int, run: Run) -> float | None:
    return analyses.of_run[run].bands[attribute][band] if run in analyses.of_run else None
