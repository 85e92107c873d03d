"""A run's hits, misses and false alarms as a DataFrame, for an error analysis of one's own."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from openwater.evaluation.curves import FALSE_ALARM, HIT
from openwater.evaluation.matches import list_objects
from openwater.experiments.report.analyses import best_confidence, read_matches
from openwater.experiments.runs.result import read_labels
from openwater.experiments.runs.stored import Run
from openwater.outputs import read_result


def read_outcomes(folder: str | os.PathLike[str], confidence: float | None = None) -> pd.DataFrame:
    """A line for each labelled object, "found" or "missed", and for each "false alarm" of one run.

    `confidence` defaults to that of the run's P and R. A missed object has a score if a detection below that
    confidence would have found it.
    """
    path = Path(folder).expanduser()
    run = Run(path, read_result(path))
    split = read_labels(path)
    matches, objects = read_matches(run, split), list_objects(split)
    least = best_confidence(run) if confidence is None else confidence
    hits = matches.where(matches.outcomes == HIT)
    alarms = matches.where((matches.outcomes == FALSE_ALARM) & (matches.scores >= least))
    scores = np.full(len(objects.labels), np.nan)
    scores[hits.objects] = hits.scores

    frames = [split.frames[index] for index in np.r_[objects.frames, alarms.frames]]
    left, top, right, bottom = np.r_[objects.boxes, alarms.boxes].T
    return pd.DataFrame(
        {
            "image": [frame.name for frame in frames],
            "outcome": np.r_[
                np.where(scores >= least, "found", "missed"), ["false alarm"] * len(alarms.scores)
            ],
            "class": [split.classes[label] for label in np.r_[objects.labels, alarms.labels]],
            "score": np.r_[scores, alarms.scores],
            "left": left,
            "top": top,
            "right": right,
            "bottom": bottom,
            "size": np.sqrt((right - left) * (bottom - top)),
            "altitude": np.array([frame.altitude for frame in frames], float),
            "pitch": np.array([frame.pitch for frame in frames], float),
            "path": [frame.path for frame in frames],
        }
    )
