"""Telling of each new sighting in a live source, once, as it happens."""

import logging
from collections import deque

import numpy as np

from openwater.inference.prediction import Prediction
from openwater.sightings.camera_motion import MotionMeter
from openwater.sightings.repeats import without_repeats
from openwater.sightings.tracker import Tracker

log = logging.getLogger(__name__)


class Announcer:
    """Is given each searched frame in turn, before anything is drawn on it."""

    def __init__(self) -> None:
        self.tracker, self.meter = Tracker((0, 0)), MotionMeter()
        self.arrivals: deque[float] = deque(maxlen=6)

    def __call__(self, prediction: Prediction) -> None:
        picture = prediction.picture
        assert picture.time
        size, seconds = (picture.image.shape[1], picture.image.shape[0]), picture.time.timestamp()
        if size != self.tracker.size:  # a stream may come back at another size
            self.tracker, self.meter = Tracker(size), MotionMeter()
        self.arrivals.append(seconds)
        if len(self.arrivals) > 1:
            self.tracker.interval = float(np.median(np.diff(self.arrivals)))
        is_measured = self.tracker.wants_motion(seconds, len(prediction) > 0)
        if not (len(prediction) or is_measured):
            return
        motion = self.meter.measure(size, picture.image, None) if is_measured else None
        known = self.tracker.count
        kept = without_repeats(prediction.boxes.tolist(), prediction.labels.tolist())
        boxes, labels = prediction.boxes[kept], prediction.labels[kept]
        for index, track in zip(
            kept, self.tracker.update(seconds, boxes, labels, is_measured, motion), strict=True
        ):
            if track >= known:
                x, y = prediction.boxes[index].reshape(2, 2).mean(0)
                name, score = prediction.classes[prediction.labels[index]], prediction.scores[index]
                log.info(
                    f"New sighting at {picture.time:%H:%M:%S} UTC: {name} {score:.2f}, "
                    f"at x {x:.0f}, y {y:.0f} in frame {picture.frame}"
                )
