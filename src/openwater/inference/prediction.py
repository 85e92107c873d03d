"""One picture's detections, as the Python interface returns them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from openwater.evaluation.predictions import coco_box
from openwater.inference.drawing import annotate
from openwater.inference.sources import Picture


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was found in one picture, best first."""

    boxes: np.ndarray  # (N, 4): left, top, right and bottom, in the picture's own pixels
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) indices into `classes`
    classes: tuple[str, ...]
    picture: Picture

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def records(self) -> list[dict[str, Any]]:
        """As in a COCO results file, where a box is left, top, width and height."""
        return [
            {"category_name": name, "bbox": coco_box(box), "score": round(score, 7)}
            for name, box, score in zip(self.names, self.boxes.tolist(), self.scores.tolist(), strict=True)
        ]

    def annotated(self, in_place: bool = False) -> np.ndarray:
        """A copy of the picture with the detections drawn on it, or the picture itself if `in_place`."""
        canvas = (
            np.require(self.picture.image, requirements=["C", "W"]) if in_place else self.picture.image.copy()
        )
        captions = [f"{name} {score:.2f}" for name, score in zip(self.names, self.scores, strict=True)]
        annotate(canvas, self.boxes, self.labels, captions)
        return canvas
