"""Write a clean COCO or YOLO copy of a data set, for other tools to train on. Never overwrites.

openwater convert data.root=my-flights format=coco output=my-flights-coco
openwater convert data.root=data/seadronessee format=yolo output=seadronessee-yolo
"""

import logging
from typing import Any

log = logging.getLogger(__name__)


def run(settings: dict[str, Any]) -> None:
    from openwater.building import build
    from openwater.data.writers import convert
    from openwater.outputs import check_free, given_path

    output = given_path(settings, "output")
    check_free(output, [])
    dataset = build(settings["data"])
    for note in dataset.notes:
        log.warning(note)
    convert(dataset, settings["format"], output)
    for name, split in dataset.splits.items():
        log.info(f"{name}: {len(split.frames):,} images, {split.class_counts().sum():,} objects")
    log.info(f"Wrote {output}")
