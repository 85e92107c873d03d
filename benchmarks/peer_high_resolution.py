"""Ultralytics' side of the second look's rows: one pass at 1920 px, and SAHI's slices if it is there."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ultralytics import YOLO

from benchmarks import peer
from benchmarks.timing import MIN_SCORE, rates, serve

SIZE, FRAME = 1920, (1088, 1920)
LEAST_SCORED = 0.001
SLICE, SLICE_OVERLAP = 640, 0.2

Found = list[tuple[list[float], float, str]]  # corners, score, class


def _open(model: str) -> YOLO:
    detector = YOLO(model, task="detect")
    detector.add_callback("on_predict_start", lambda _: torch.set_num_threads(peer.CORES))
    return detector


def export(weights: str, runtime: str) -> str:
    return peer.export(weights, runtime, FRAME)


def predict(model: str, source: str, device: str) -> list[float]:
    detector, options = _open(model), {"imgsz": FRAME, "conf": MIN_SCORE, "device": device, "verbose": False}
    return rates(lambda: detector.predict(source, stream=True, **options))


def detections(model: str, images: list[str], device: str) -> list[dict[str, Any]]:
    detector = _open(model)

    def detect(image: str) -> Found:
        (result,) = detector.predict(image, imgsz=SIZE, conf=LEAST_SCORED, device=device, verbose=False)
        names = [result.names[int(label)] for label in result.boxes.cls]
        return list(zip(result.boxes.xyxy.tolist(), result.boxes.conf.tolist(), names, strict=True))

    return _records(detect, images)


def sliced(model: str, source: str, images: list[str], device: str) -> dict[str, Any] | None:
    """Slices of the frame at 1920 px, which is the scale that the weights were trained at."""
    try:
        from sahi import AutoDetectionModel
        from sahi.predict import get_sliced_prediction
    except ImportError:
        return None
    import cv2

    def detector(least: float) -> Callable[[str], Found]:
        wrapped = AutoDetectionModel.from_pretrained(
            "ultralytics", model=_open(model), confidence_threshold=least, device=device, image_size=SLICE
        )
        overlaps = {"overlap_height_ratio": SLICE_OVERLAP, "overlap_width_ratio": SLICE_OVERLAP}

        def detect(image: str) -> Found:
            frame = cv2.imread(image, cv2.IMREAD_COLOR_RGB)
            scale = SIZE / max(frame.shape)
            frame = cv2.resize(frame, None, fx=scale, fy=scale)
            found = get_sliced_prediction(frame, wrapped, SLICE, SLICE, verbose=0, **overlaps)
            return [
                ([side / scale for side in one.bbox.to_xyxy()], float(one.score.value), one.category.name)
                for one in found.object_prediction_list
            ]

        return detect

    timed, frames = detector(MIN_SCORE), sorted(map(str, Path(source).iterdir()))[:4]
    return {"rates": rates(lambda: map(timed, frames)), "records": _records(detector(LEAST_SCORED), images)}


def _records(detect: Callable[[str], Found], images: list[str]) -> list[dict[str, Any]]:
    return [
        {"image": number, "box": [float(side) for side in box], "score": score, "class": name}
        for number, image in enumerate(images)
        for box, score, name in detect(image)
    ]


if __name__ == "__main__":
    serve(export, predict, detections, sliced)
