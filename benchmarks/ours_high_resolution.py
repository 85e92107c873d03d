"""Our side of the second look's rows."""

from pathlib import Path
from typing import Any

import openwater
from benchmarks.timing import MIN_SCORE, rates, serve


def prepare(weights: str, data: str, runtimes: list[str]) -> dict[str, str]:
    """Runtime → the model, with a second look tuned on the validation split."""
    views = {"second_look": True, "scales": [1]}
    openwater.evaluate(
        weights=weights, data={"root": data}, views=views, store=True, speed=False, output="tuned"
    )
    exports = {
        name: openwater.export(weights="tuned", format=name, output=f"tuned-{name}") for name in runtimes
    }
    return {"torch": "tuned"} | {name: str(export.path) for name, export in exports.items()}


def predict(model: str, source: str, device: str, views: dict[str, Any]) -> list[float]:
    predictor = openwater.load(model, threshold=MIN_SCORE, device=device, views=views)
    return rates(lambda: predictor.stream(source))


def detections(model: str, images: list[str], device: str, views: dict[str, Any]) -> list[dict[str, Any]]:
    """Through the same call that is timed, and so in the same precision."""
    predictor = openwater.load(model, threshold=0.001, device=device, views=views)
    return [
        {"image": number, "box": box, "score": score, "class": name}
        for number, found in enumerate(predictor([Path(image) for image in images]))
        for box, score, name in zip(found.boxes.tolist(), found.scores.tolist(), found.names, strict=True)
    ]


if __name__ == "__main__":
    openwater.keep_freed_memory()  # as the command line does
    serve(prepare, predict, detections)
