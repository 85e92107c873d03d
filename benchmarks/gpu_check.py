"""Runs the GPU tests, and times three models on generated scenes. It prints one table, for a bug report."""

import argparse
import importlib.util
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks.bench import ROOT, Side, SideError
from benchmarks.training import PLAIN
from openwater.data.writers import convert
from openwater.datasets import synthetic
from openwater.errors import OpenwaterError
from openwater.hardware import choose_device, choose_precision, device_name, usable_cores

EXPERIMENTS = ("yolo11n", "mfef_full", "dflm_full")
EPOCHS = 4  # that start: the first warms up, and the next two are timed
PLANNED_EPOCHS = 2000  # so that the trial has the time that a real run gives it
DEFAULT = ("compile=false",)  # compiling alone would take the ten minutes
SHARE_FOR_TESTS = 0.35


class Check:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.deadline = time.monotonic() + 60 * options.minutes
        self.device = choose_device("gpu")
        self.precision = choose_precision(options.precision, self.device)
        self.failures: list[str] = []

    def rows(self) -> Iterator[tuple[str, str]]:
        yield "GPU", f"{device_name(self.device)}, capability {_dotted(torch.cuda.get_device_capability())}"
        yield "System", f"{platform.system()}, {usable_cores()} cores, Python {platform.python_version()}"
        yield "Libraries", f"openwater {metadata.version('openwater')}, torch {torch.__version__}"
        yield "GPU tests", self._tests()
        convert(synthetic(self.options.images, 8), "yolo", self.scratch / "data")
        timings = [(name, how) for name in EXPERIMENTS for how in ("plainly", "by default")]
        peer = (
            self._time(self.options.peer, "benchmarks.peer", len(timings) + 1) if self.options.peer else None
        )
        yield "Ultralytics yolo11n", _describe(peer, None) if self.options.peer else "not installed"
        for done, (name, how) in enumerate(timings):
            overrides = [f"experiment={name}", f"image_size={self.options.image_size}", "logger=none"]
            overrides += PLAIN if how == "plainly" else DEFAULT
            settings = {"overrides": overrides, "planned_epochs": PLANNED_EPOCHS}
            ours = self._time(sys.executable, "benchmarks.ours", len(timings) - done, **settings)
            yield f"{name}, {how}", _describe(ours, peer)

    def _tests(self) -> str:
        """The quick ones first, so that a slow machine still runs most."""
        files = [f"tests/gpu/test_{name}.py" for name in ("capture", "checks", "runs")]
        limit = SHARE_FOR_TESTS * (self.deadline - time.monotonic())
        command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider", *files]
        try:
            printed, ending = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=limit).stdout, ""
        except subprocess.TimeoutExpired as error:
            printed, ending = error.stdout or b"", "; the rest ran out of time"
        text = printed.decode(errors="replace")
        passed, failed = text.count(" PASSED "), text.count(" FAILED ") + text.count(" ERROR ")
        if failed or not passed:
            self.failures.append(text[-6000:])
        return f"{passed} passed, {failed} failed{ending}"

    def _time(self, python: str, module: str, timings_left: int, **settings: Any) -> dict[str, Any] | None:
        """Each may take twice its share of the time that is left, since a trial makes some far longer."""
        time_left = self.deadline - time.monotonic()
        side = Side(python, module, self.scratch, max(min(2 * time_left / timings_left, time_left), 0))
        if module == "benchmarks.peer":
            settings = {"imgsz": self.options.image_size, "channels_last": True}
        hardware = {"device": "cuda", "precision": self.precision}
        try:
            answer = side("train", data=self.scratch / "data", epochs=EPOCHS, **hardware, **settings)
        except SideError as error:
            self.failures.append(str(error))
            return None
        starts = answer["epoch_starts"][1:]
        rates = [self.options.images / (end - start) for start, end in pairwise(starts)]
        return answer | {"rate": median(rates)}


def _describe(timing: dict[str, Any] | None, peer: dict[str, Any] | None) -> str:
    if not timing:
        return "failed or ran out of time; see below"
    words = [f"{timing['rate']:.1f} images/s"]
    if peer:
        words.append(f"{timing['rate'] / peer['rate']:.2f}× Ultralytics' yolo11n")
    if "step" in timing:
        words += [f"{timing['bytes'] / 1e9:.1f} GB", timing["step"], *timing["warnings"]]
    return ", ".join(words)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def main() -> None:
    parser = argparse.ArgumentParser("make gpu-check ARGS='…'", description=__doc__)
    beside_us = sys.executable if importlib.util.find_spec("ultralytics") else None
    parser.add_argument("--peer", default=beside_us, help="a Python that has Ultralytics")
    parser.add_argument("--images", type=int, default=256, help="of an epoch")
    parser.add_argument("--image-size", type=int, default=640)
    parser.add_argument("--precision", default="auto", help="as trainer.precision; the papers' is 32")
    parser.add_argument("--minutes", type=float, default=9.5, help="what does not fit in them is left out")
    options = parser.parse_args()
    options.peer = options.peer and str(Path(options.peer).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        try:
            check = Check(options, Path(scratch))
        except OpenwaterError as error:
            raise SystemExit(str(error)) from None
        print("| Check | Result |\n|---|---|")
        for name, value in check.rows():
            print(f"| {name} | {value} |", flush=True)
    if check.failures:
        raise SystemExit("\n\n".join(["", *check.failures]))


if __name__ == "__main__":
    main()
