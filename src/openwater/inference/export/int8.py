"""Quantising an OpenVINO export, and measuring what that costs it."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from openwater.data.images import read_image
from openwater.data.index import Dataset
from openwater.data.indexing.image_checks import check_images
from openwater.data.letterbox import letterbox
from openwater.errors import OpenwaterError
from openwater.evaluation.profiling import time_network
from openwater.inference.export import openvino_export
from openwater.inference.export_card import ExportCard
from openwater.inference.runtimes import (
    OpenVinoRuntime,
    Runtime,
    open_runtime,
)
from openwater.inference.scoring import check_classes, detect
from openwater.inference.second_look import first_input

log = logging.getLogger(__name__)


def check_calibration_data(dataset: Dataset, original: Runtime) -> None:
    check_classes(original.card.classes, dataset.split("val"))
    if not dataset.split("val").class_counts().any():
        raise OpenwaterError("The val split has no labelled object, so INT8's loss cannot be measured.")
    for name in ("train", "val"):
        check_images(dataset.split(name))


def quantize(
    path: Path, card: ExportCard, dataset: Dataset, most_images: int, trust: Collection[str]
) -> dict[str, Any]:
    """Replaces the fp32 model at `path`, and measures both on the validation split."""
    floating = open_runtime(path, trust)
    assert isinstance(floating, OpenVinoRuntime)

    def prepare(file: Path) -> np.ndarray:
        views = list(floating.framing.views_of(read_image(file)))
        view = views[file.stat().st_size % len(views)]  # any, but the same each time
        return first_input(
            letterbox([view.pixels], view.input_size), card.model.views, card.input_size
        ).numpy()

    frames = dataset.split("train").frames
    count = min(most_images, len(frames))
    log.info(f"Calibrating on {count} training images")
    images = [frames[position * len(frames) // count].path for position in range(count)]
    figures = {"fp32": _measure(floating, dataset)}
    openvino_export.save(openvino_export.quantized(floating.model, images, prepare), card.to_metadata(), path)
    figures["int8"] = _measure(open_runtime(path, trust), dataset)
    change = {key: figures["int8"][key] - figures["fp32"][key] for key in ("AP", "AP50", "latency_ms")}
    change["per_class_AP"] = {
        name: figures["int8"]["per_class_AP"][name] - ap
        for name, ap in figures["fp32"]["per_class_AP"].items()
    }
    return figures | {"change": change, "calibration_images": count}


def _measure(runtime: Runtime, dataset: Dataset) -> dict[str, Any]:
    from openwater.evaluation.coco import coco_metrics  # slow to import, and other exports do without it

    split, cap = dataset.split("val"), dataset.detection_cap
    metrics = coco_metrics(split, detect(runtime, split, cap), cap)
    size = (
        runtime.input_size
        or next(iter(runtime.framing.views_of(read_image(split.frames[0].path)))).input_size
    )
    speed = time_network(runtime, size, runtime.device, runtime.description, takes_batches=False)
    return {
        "AP": metrics["AP"],
        "AP50": metrics["AP50"],
        "per_class_AP": {
            name: own["AP"] for name, own in metrics["per_class"].items() if own["AP"] is not None
        },
        "detection_cap": cap,
        "latency_ms": 1000 / speed["fps"],
        "timed_on": speed["timed_on"],
    }
