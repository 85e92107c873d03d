"""COCO JSON."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from openwater.data.index import Frame, Split


def read_split(name: str, file: Path, images: Path) -> Split:
    labels = json.loads(file.read_bytes())
    categories = [c for c in labels["categories"] if c["name"] != "ignored"]
    index = {c["id"]: i for i, c in enumerate(categories)}
    rows = defaultdict(list)
    for row in labels.get("annotations", []):
        rows[row["image_id"]].append(row)
    frames = []
    for image in labels["images"]:
        own = rows[image["id"]]
        boxes = np.array([row["bbox"] for row in own], np.float64).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        meta = image.get("meta") or {}
        source = image.get("source")
        frames.append(
            Frame(
                image["id"],
                image["file_name"],
                images / image["file_name"],
                image["width"],
                image["height"],
                boxes,
                np.array([index.get(row["category_id"], -1) for row in own], np.int64),
                np.array([bool(row.get("iscrowd")) for row in own], bool),
                source.get("video") if isinstance(source, dict) else None,
                meta.get("height_above_takeoff(meter)", meta.get("altitude")),
                meta.get("gimbal_pitch(degrees)", meta.get("gimbal_pitch")),
            )
        )
    return Split(
        name, frames, tuple(c["name"] for c in categories), tuple(index), bool(labels.get("annotations"))
    )
