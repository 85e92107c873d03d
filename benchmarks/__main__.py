"""Times openwater and Ultralytics side by side, one process at a time, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import workload
from benchmarks.timing import REPEATS
from openwater.datasets import folder
from openwater.hardware import choose_device, choose_precision, device_name, usable_cores

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("train", "loader", "predict")


@dataclass(frozen=True)
class Side:
    python: str
    module: str
    scratch: Path

    def __call__(self, task: str, **arguments: Any) -> Any:
        answer, log = self.scratch / "answer.json", self.scratch / "log.txt"
        environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "OMP_NUM_THREADS": str(usable_cores()),
            "OPENWATER_CACHE": str(self.scratch / "cache"),
            "YOLO_CONFIG_DIR": str(self.scratch),
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "CI": "true",  # OpenVINO's converter, which the peer calls, then sends no telemetry
        }
        command = [self.python, "-m", self.module, task, json.dumps(arguments, default=str), str(answer)]
        with log.open("wb") as file:
            status = subprocess.run(
                command, cwd=self.scratch, env=environment, stdout=file, stderr=file
            ).returncode
        if status:
            raise SystemExit(f"{self.module} {task} failed:\n{log.read_text(errors='replace')[-3000:]}")
        return json.loads(answer.read_bytes())


def spread(values: Sequence[float]) -> str:
    return f"{median(values):.3g}" + f" ({min(values):.3g}–{max(values):.3g})" * (len(values) > 1)


def row(work: str, ours: Sequence[float], peer: Sequence[float] = (), less_is_better: bool = False) -> None:
    """Medians, with their ranges. The ratio's range sets each side's worst against the other's best."""
    ratio = ""
    if peer:
        top, bottom = (peer, ours) if less_is_better else (ours, peer)
        ratio = f"{median(top) / median(bottom):.2f}×"
        if len(ours) > 1:
            ratio += f" ({min(top) / max(bottom):.2f}–{max(top) / min(bottom):.2f})"
    print(f"| {work} | {spread(ours)} | {spread(peer) if peer else ''} | {ratio} |", flush=True)


def training(
    ours: Side, peer: Side, data: Path, images: int, device: str, precision: str, options: Any
) -> None:
    def timed(side: Side, **arguments: Any) -> tuple[float, list[float]]:
        """Seconds to the first step, and images/s from the start of one later epoch to the next."""
        start = time.time()
        marks = side("train", data=data, device=device, precision=precision, **arguments)["epoch_starts"]
        return marks[0] - start, [images / (later - earlier) for earlier, later in pairwise(marks[1:])]

    cold, _ = timed(ours, epochs=1, overrides=["trainer.limit_train_batches=1", "recipe.images_per_update=8"])
    layouts = [timed(peer, epochs=REPEATS + 2, channels_last=choice) for choice in (False, True)]
    peer_start, peer_rates = max(layouts, key=lambda timings: median(timings[1]))
    starts = []
    for name in options.experiments:
        start, rates = timed(ours, epochs=REPEATS + 2, overrides=[f"experiment={name}", *options.overrides])
        starts.append(start)
        row(f"Training {name} in {precision}, against the peer's yolo11n, images/s", rates, peer_rates)
    row("Command to first step, building the cache, s", [cold], [peer_start], less_is_better=True)
    row("Command to first step with a warm cache, s", starts[:1], [peer_start], less_is_better=True)


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, ROOT / "train.py", "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


def prediction(ours: Side, peer: Side, weights: Path, sources: dict[str, Path], device: str) -> None:
    classes = ours("layers", weights=weights, output="layers.pt")
    peer("adopt", layers="layers.pt", classes=classes, weights="peer.pt")
    models = {"PyTorch": (weights, "peer.pt")}
    if device == "cpu":
        for name, runtime in {"ONNX Runtime": "onnx", "OpenVINO": "openvino"}.items():
            models[name] = (
                ours("export", weights=weights, runtime=runtime),
                peer("export", weights="peer.pt", runtime=runtime),
            )
    for name, pair in models.items():
        for what, source in sources.items():
            a, b = (
                side("predict", model=model, source=source, device=device, batch=1 if device == "cpu" else 16)
                for side, model in zip((ours, peer), pair, strict=True)
            )
            row(
                f"{what}, {name}, frames/s ({a['detections']} and {b['detections']} detections)",
                a["rates"],
                b["rates"],
            )
    if device != "cpu":
        frame = {"source": next(iter(sources.values())) / "0.jpg", "device": device}
        row(
            "One decoded frame, PyTorch, calls/s",
            ours("latency", model=weights, **frame),
            peer("latency", model="peer.pt", **frame),
        )


def main() -> None:
    parser = argparse.ArgumentParser("make bench ARGS='…'", description=__doc__)
    parser.add_argument("--peer", required=True, help="the Python of an environment that has Ultralytics")
    parser.add_argument(
        "--data", type=Path, default=Path("data/seadronessee"), help="SeaDronesSee, or part of it"
    )
    parser.add_argument(
        "--weights", type=Path, help="a trained yolo11n, without which prediction is not timed"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--experiments", nargs="+", default=["yolo11n"])
    parser.add_argument(
        "--overrides", nargs="+", default=[], help="for our training, such as cuda_graph=true"
    )
    options = parser.parse_args()

    device, source = choose_device(), folder(options.data)
    images, frames = (64, 40) if device.type == "cpu" else (2048, 512)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        ours = Side(sys.executable, "benchmarks.ours", scratch)
        peer = Side(str(Path(options.peer).absolute()), "benchmarks.peer", scratch)
        workload.write_data_set(source, scratch / "data", train=images, val=8)
        print(f"On {device_name(device)}\n\n| Work | openwater | Ultralytics | Ratio |\n|---|--:|--:|--:|")
        if "train" in options.only:
            training(
                ours, peer, scratch / "data", images, device.type, choose_precision("auto", device), options
            )
            row("`--help`, s", [help_seconds() for _ in range(REPEATS)])
        if "loader" in options.only:
            row(
                "Loader alone, one core, samples/s",
                *(side("loader", data=scratch / "data") for side in (ours, peer)),
            )
        if "predict" in options.only and options.weights:
            sources = {"Folder of 4K JPEGs": scratch / "frames", "1080p video": scratch / "clip.mp4"}
            workload.write_folder(source, sources["Folder of 4K JPEGs"], frames)
            workload.write_video(source, sources["1080p video"], frames)
            prediction(ours, peer, options.weights.resolve(), sources, device.type)


if __name__ == "__main__":
    main()
