"""Submissions to the SeaDronesSee benchmark's two tracks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from openwater.boxes import Detections, area
from openwater.data.index import Split
from openwater.evaluation.predictions import to_records
from openwater.files import write_json
from openwater.models.heads.nms import suppress

SUBMISSION = "submission.json"
AGNOSTIC_SUBMISSION = "submission_class_agnostic.json"
SAME_OBJECT = 0.7  # the IoU above which boxes of different classes are one object


def write_submissions(folder: Path, split: Split, detections: Sequence[Detections], cap: int) -> None:
    """The best `cap` boxes of each image, with the data set's own ids, and again with every category 0."""
    visible = [Detections(*(values[area(found.boxes) > 0] for values in found)) for found in detections]
    best = [Detections(*(values[:cap] for values in found)) for found in visible]
    write_json(folder / SUBMISSION, to_records(split, best), indent=None)
    # Without classes, an object that was found as two of them would count as a false alarm too.
    merged = [suppress(found.boxes, found.scores[:, None], 0, cap, SAME_OBJECT) for found in visible]
    one_class = replace(split, category_ids=(0,))
    write_json(folder / AGNOSTIC_SUBMISSION, to_records(one_class, merged), indent=None)
