"""How far `predict` has come: the part of its result.json from which the same command resumes."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from openwater.inference.sources import Unsearched


@dataclass
class Checkpoint:
    source: int = 0  # how many sources are done, in the order of searching
    position: int = 0  # the next page or frame of the one after them
    pictures: int = 0
    detections: dict[str, int] = field(default_factory=dict)
    problems: list[dict[str, Any]] = field(default_factory=list)  # of `describe_problem`
    skipped_frames: dict[str, int] = field(default_factory=dict)  # by `frames_per_second`, in each video
    record_bytes: int = 0
    video_bytes: int = 0  # of the annotated video that is under way

    def count(self, names: list[str]) -> None:
        self.pictures += 1
        for name, count in Counter(names).items():
            self.detections[name] = self.detections.get(name, 0) + count


def describe_problem(error: Unsearched) -> dict[str, Any]:
    problem: dict[str, Any] = {"file_name": error.file_name, "reason": str(error)}
    if error.position is not None:
        problem["position"] = error.position
    for key, spans in {"lost_seconds": error.lost, "smeared_seconds": error.smeared}.items():
        if spans:
            problem[key] = [[start, end if math.isfinite(end) else None] for start, end in spans]
    return problem


def recount_lines(path: Path) -> Checkpoint:
    """Live frames cannot be searched again, so every whole line counts, whatever result.json says."""
    checkpoint = Checkpoint()
    with path.open("rb") as lines:
        for line in lines:
            if line.endswith(b"}\n"):
                record = json.loads(line)
                checkpoint.count([detection["category_name"] for detection in record["detections"]])
                checkpoint.position = record["frame"] + 1
                checkpoint.record_bytes += len(line)
    return checkpoint
