"""Accuracy against time per frame, for models at several resolutions.

    python benchmarks/resolutions.py PATH plot.png yolo11n=runs/RUN@640,960 ours=runs/OTHER@960,1920x0.6

Each size is a long side, followed by any further scales to average over.
Prints a Markdown table, with AP in points.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import LogLocator

from openwater import datasets, keep_freed_memory
from openwater.data.images import read_image
from openwater.data.index import Dataset
from openwater.evaluation.metrics import score
from openwater.evaluation.profiling import median_seconds
from openwater.evaluation.thresholds import recall_curves, thresholds_of
from openwater.inference.loading import adjust, settle_thresholds
from openwater.inference.predictor import Predictor
from openwater.inference.runtimes import Runtime, open_runtime
from openwater.inference.scoring import detect

CLASSES = ("swimmer", "boat")


def milliseconds(runtime: Runtime, frame: np.ndarray) -> float:
    """From a decoded frame to its detections."""
    predictor = Predictor(runtime, settle_thresholds(runtime.card))
    return 1000 * median_seconds(lambda: predictor(frame), runtime.device, budget=2)


def accuracy(runtime: Runtime, dataset: Dataset) -> list[float]:
    """Each class's AP, then the swimmers' recall and all false alarms per frame at the default thresholds."""
    split, cap = dataset.split("val"), dataset.detection_cap
    detections = detect(runtime, split, cap)
    per_class, curves = score(split, detections, cap)["per_class"], recall_curves(split, detections)
    points = {name: curves[name].at(least) for name, least in thresholds_of(curves).items()}
    alarms = sum(point["false_alarms_per_frame"] for point in points.values())
    return [*(100 * per_class[name]["AP"] for name in CLASSES), 100 * points[CLASSES[0]]["recall"], alarms]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("plot", type=Path)
    parser.add_argument("models", nargs="+", metavar="NAME=WEIGHTS@SIZES")
    options = parser.parse_args()
    dataset = datasets.folder(options.data)
    widest = max(dataset.split("val").frames, key=lambda frame: (frame.width / frame.height, -frame.width))
    frame = read_image(widest.path)

    figure, panels = plt.subplots(1, len(CLASSES), figsize=(9, 3.4), layout="constrained")
    print("| Model | Size | ms | Swimmer AP | Boat AP | Swimmer recall | False alarms per frame |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for number, model in enumerate(options.models):
        name, _, rest = model.partition("=")
        weights, _, sizes = rest.rpartition("@")
        runtime, rows = open_runtime(Path(weights)), {}
        for size in sizes.split(","):
            side, *scales = size.split("x")
            adjust(runtime, int(side), {"scales": [1, *map(float, scales)]})
            rows[size] = row = [milliseconds(runtime, frame), *accuracy(runtime, dataset)]
            cells = map(format, row, [".0f", ".1f", ".1f", ".1f", ".2f"])
            print("|", " | ".join([name, size, *cells]), "|", flush=True)
        for column, axes in enumerate(panels, 1):
            draw(axes, name, f"C{number}", {size: (row[0], row[column]) for size, row in rows.items()})
    for axes, name in zip(panels, CLASSES, strict=True):
        axes.set(xscale="log", xlabel=f"ms per frame on {runtime.description}", ylabel=f"{name} AP")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5, 7)), major_formatter="{x:g}")
        axes.minorticks_off()
        axes.margins(0.12)
    panels[0].legend(frameon=False)
    figure.savefig(options.plot, dpi=110)


def draw(axes: plt.Axes, name: str, colour: str, points: dict[str, tuple[float, float]]) -> None:
    axes.plot(*np.transpose(list(points.values())), "o-", color=colour, label=name)
    for size, point in points.items():
        axes.annotate(size, point, (4, -10), textcoords="offset points", fontsize=7, color=colour)


if __name__ == "__main__":
    keep_freed_memory()  # as the command line does
    main()
