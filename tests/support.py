"""Shared by tests of every layer."""

from functools import cache
from pathlib import Path

import numpy as np

from openwater.data.index import Frame, Split
from openwater.experiments.configs import Configs, plain
from openwater.models.build import PARTS, build_detector

# A run that takes about a second.
TINY = [
    "data=synthetic",
    "data.limit=5",
    "model.width=0.125",
    "epochs=1",
    "batch_size=2",
    "image_size=96",
    "logger=none",
]


@cache
def settings(*overrides):
    return plain(Configs().compose("train", overrides)[0])


def detector(*overrides, num_classes=5):
    return build_detector({part: settings(*overrides)[part] for part in PARTS}, num_classes)


def frame(boxes, labels, ignored=None, *, number=1, size=(640, 480), path=None):
    return Frame(
        number,
        f"{number}.png",
        path or Path(f"{number}.png"),
        *size,
        np.array(boxes, np.float64).reshape(-1, 4),
        np.array(labels, np.int64),
        np.array([False] * len(labels) if ignored is None else ignored, bool),
    )


def split(frames, classes=("swimmer", "boat", "buoy")):
    return Split("val", frames, classes, tuple(range(1, len(classes) + 1)))
