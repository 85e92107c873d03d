"""Check that every way of running a model scores the same, and measure what INT8 costs.

    python benchmarks/agreement.py runs/RUN PATH_TO_DATA

Prints a Markdown table of AP on the validation split, in points. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from openwater import datasets
from openwater.cli.main import main as openwater
from openwater.evaluation.metrics import MIN_SCORE
from openwater.outputs import PREDICTIONS, read_result

AGREEMENT = 0.1  # points of AP, either way
INT8_LOSS = 1.5  # points of one class's AP


def run(folder: Path, command: str, *settings: str) -> Path:
    with redirect_stdout(sys.stderr):
        if openwater([command, *settings, f"output={folder}"]):
            sys.exit(2)
    return folder


def measure(weights: Path, data: Path, work: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics of each way, and the INT8 export's own report."""
    model, root = f"weights={weights}", f"data.root={data}"
    images = work / "images"  # the validation frames alone, wherever the data set keeps them
    for frame in datasets.folder(data).split("val").frames:
        (images / frame.name).parent.mkdir(parents=True, exist_ok=True)
        (images / frame.name).symlink_to(frame.path.resolve())
    as_evaluated = f"threshold={MIN_SCORE}", "precision=fp32", "draw=false"
    predicted = run(work / "predict", "predict", model, f"source={images}", *as_evaluated)
    onnx = run(work / "onnx", "export", model)
    int8 = run(work / "int8", "export", model, "format=openvino", "precision=int8", root)
    ways = {
        "evaluate": model,
        "predict": f"predictions={predicted / PREDICTIONS}",
        "ONNX fp32": f"weights={onnx}",
        "OpenVINO INT8": f"weights={int8}",
    }
    metrics = {
        way: read_result(run(work / "scores" / way, "evaluate", source, root, "speed=false"))["metrics"]
        for way, source in ways.items()
    }
    return metrics, read_result(int8)["int8"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("weights", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--name", default="swimmer", help="the class that INT8's target is for")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        metrics, int8 = measure(options.weights, options.data, Path(work))

    points = {
        way: (100 * own["AP"], 100 * own["per_class"][options.name]["AP"]) for way, own in metrics.items()
    }
    all_met = True
    print(f"| Run by | AP | Change | {options.name} AP | Change | Target |\n|---|---|---|---|---|---|")
    for way, (overall, own) in points.items():
        change, own_change = overall - points["evaluate"][0], own - points["evaluate"][1]
        if "INT8" in way:
            target, is_met = f"loses under {INT8_LOSS} {options.name} AP", -own_change < INT8_LOSS
        else:
            target, is_met = f"within {AGREEMENT} AP", abs(change) <= AGREEMENT
        all_met &= is_met
        verdict = "" if way == "evaluate" else f"{target}: {'met' if is_met else 'missed'}"
        print(f"| {way} | {overall:.2f} | {change:+.2f} | {own:.2f} | {own_change:+.2f} | {verdict} |")
    print()
    for precision in ("fp32", "int8"):
        print("{latency_ms:.1f} ms per frame: {timed_on}".format(**int8[precision]))
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
