"""The row that runs Ultralytics' own .pt files on both sides, and compares the boxes."""

from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, SideError

MODELS = [f"{family}{scale}" for family in ("yolo11", "yolov8") for scale in "nsmlx"] + ["yolov8n-p2"]
TOLERANCE = 0.1  # pixels of the original frame


def boxes(bench: Bench) -> None:
    """It cannot download, so it builds each model at random. With --weights, a trained one follows."""
    by_size = {(frame.width, frame.height): frame.path for frame in bench.source.split("val").frames}
    frames = [by_size[size].resolve() for size in sorted(by_size)[:: max(len(by_size) // 3, 1)]]
    for name in MODELS:
        with bench.attempting(f"Boxes of {name}"):
            bench.peer("randomise", name=name, sources=frames, weights="random.pt")
            _compare(bench, f"{name} with random weights", "random.pt", frames)
    if bench.weights:
        _compare(bench, "the trained yolo11n", bench.both_weights[1], frames)


def _compare(bench: Bench, what: str, weights: str, frames: list[Path]) -> None:
    ours, theirs = (side("boxes", weights=weights, sources=frames) for side in (bench.ours, bench.peer))
    counts = [sum(map(len, found)) for found in (ours, theirs)]
    gap = max(map(_largest_gap, ours, theirs))
    print(f"| Boxes of {what}, at most {gap:.4f} px apart | {counts[0]} | {counts[1]} | |", flush=True)
    if not counts[1] or gap > TOLERANCE:
        raise SideError(f"The boxes of {what} are not within {TOLERANCE} px, or there are none.")


def _largest_gap(ours: list[list[float]], theirs: list[list[float]]) -> float:
    """From any box, as (left, top, right, bottom, class), to the other side's nearest of its class."""
    if not ours or not theirs:
        return np.inf if ours or theirs else 0
    differences = np.abs(np.array(ours)[:, None] - np.array(theirs))
    gaps = np.where(differences[..., 4] == 0, differences[..., :4].max(2), np.inf)
    return float(max(gaps.min(0).max(), gaps.min(1).max()))
