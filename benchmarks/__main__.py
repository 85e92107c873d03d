"""Times openwater and Ultralytics side by side, one process at a time, and prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.commands import commands
from benchmarks.prediction import predict
from benchmarks.same_boxes import boxes
from benchmarks.scaling import index, workers
from benchmarks.second_look import second_look
from benchmarks.timing import REPEATS
from benchmarks.training import ceiling, highres, loader, memory, parts, run, train, validation
from openwater.hardware import choose_device, choose_precision, device_name

# `train` is first, to find the cache empty. `run` leaves weights for the four that follow it.
ORDER = (
    *(train, ceiling, highres, loader, run, validation, predict, second_look, boxes, commands),
    *(memory, parts, index, workers),
)
ROWS = {rows.__name__: rows for rows in ORDER}


def main() -> None:
    parser = argparse.ArgumentParser("make bench ARGS='…'", description=__doc__)
    add = parser.add_argument
    add("--peer", dest="peer_python", type=Path, required=True, help="a Python that has Ultralytics")
    add("--data", type=Path, default=Path("data/seadronessee"), help="SeaDronesSee, or part of it")
    add("--weights", type=Path, help="a trained yolo11n, for the rows that run one; a GPU trains its own")
    add("--only", nargs="+", choices=ROWS, default=ROWS)
    add("--scale", type=float, default=1, help="multiplies the numbers of images and of a run's epochs")
    add("--repeats", type=int, default=REPEATS, help="timed epochs or steps, after one to warm up")
    add("--experiments", nargs="+", help="yolo11n, and on a GPU also mfef_full and dflm_full")
    add("--overrides", nargs="+", default=[], help="for our training, such as workers=8")
    options = vars(parser.parse_args())
    if options["scale"] <= 0 or options["repeats"] < 1:
        parser.error("--scale and --repeats must be above 0")

    device, chosen = choose_device(), options.pop("only")
    options["experiments"] = options["experiments"] or [
        "yolo11n",
        *["mfef_full", "dflm_full"] * (device.type != "cpu"),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            scratch=Path(scratch), device=device.type, precision=choose_precision("auto", device), **options
        )
        print(f"On {device_name(device)}\n")
        print("| Work | openwater | Ultralytics, or what the row names | Ratio |\n|---|--:|--:|--:|")
        for name, rows in ROWS.items():
            if name in chosen:
                with bench.attempting(name):
                    rows(bench)
    if bench.failures:
        raise SystemExit("\n\n".join(bench.failures))


if __name__ == "__main__":
    main()
