"""Rows that time the `train` command."""

import shutil
import subprocess
import sys
import time
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from benchmarks.bench import ROOT, Bench, Side, row

PLAIN = ("cuda_graph=false", "compile=false", "batches_at_once=1")
GRAPH_ALONE = ("cuda_graph=true", "compile=false", "batches_at_once=1")
GPU_VARIANTS = [(), PLAIN, GRAPH_ALONE, ("compile=true",)]
MEMORY_CAP_GB = 12
FULL_RUN = 200 * 8930  # images of a run on SeaDronesSee, which decide how long its trial may take


class Timing(NamedTuple):
    to_first_step: float
    first_epoch: float  # seconds, with any tuning, compiling and recording
    rates: list[float]  # images/s, from the start of one later epoch to the next
    remarks: str


def _epoch_images(bench: Bench) -> int:
    return bench.count(64, 2048, multiple_of=8)


def _timed(bench: Bench, side: Side, epochs: int, **arguments: Any) -> Timing:
    images = _epoch_images(bench)
    data, start = bench.data_set(images), time.time()
    answer = side("train", data=data, epochs=epochs, **bench.hardware, **arguments)
    marks = answer["epoch_starts"]
    seconds = [later - earlier for earlier, later in pairwise(marks)] or [0]
    return Timing(marks[0] - start, seconds[0], [images / one for one in seconds[1:]], _remarks(answer))


@cache
def _ours(bench: Bench, experiment: str, *variant: str) -> Timing:
    overrides = [f"experiment={experiment}", *variant, *bench.overrides]
    planned = FULL_RUN // _epoch_images(bench) if bench.is_on_gpu else 200
    return _timed(bench, bench.ours, bench.repeats + 2, overrides=overrides, planned_epochs=planned)


def _remarks(answer: dict[str, Any]) -> str:
    """A variant that fell back must not pass for itself."""
    step = f" ({answer['step']})" if "step" in answer else ""
    return step + "".join(f" (**{warning}**)" for warning in answer.get("warnings", []))


def _named(experiment: str, variant: tuple[str, ...]) -> str:
    return f"`{' '.join([experiment, *variant])}`"


def _by_default_and_plainly(bench: Bench) -> list[tuple[str, ...]]:
    return [(), PLAIN] if bench.is_on_gpu else [()]


def train(bench: Bench) -> None:
    cold = _timed(bench, bench.ours, 1, overrides=list(PLAIN))
    layouts = [_timed(bench, bench.peer, bench.repeats + 2, channels_last=choice) for choice in (False, True)]
    peer = max(layouts, key=lambda timing: median(timing.rates))
    for experiment in bench.experiments:
        for variant in GPU_VARIANTS if bench.is_on_gpu else [()]:
            work = f"Training {_named(experiment, variant)} in {bench.precision}"
            with bench.attempting(work):
                ours = _ours(bench, experiment, *variant)
                row(f"{work}, against the peer's yolo11n, images/s{ours.remarks}", ours.rates, peer.rates)
                row(
                    "Its first epoch, with any tuning and compiling, s",
                    [ours.first_epoch],
                    [peer.first_epoch],
                    True,
                )
    for cache_state, ours in {
        "building the cache": cold,
        "with a warm cache": _ours(bench, "yolo11n", *_by_default_and_plainly(bench)[-1]),
    }.items():
        row(f"Command to first step, {cache_state}, s", [ours.to_first_step], [peer.to_first_step], True)
    row("`--help`, s", [_help_seconds() for _ in range(bench.repeats)])


def _help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, ROOT / "train.py", "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


def ceiling(bench: Bench) -> None:
    variant = GRAPH_ALONE if bench.is_on_gpu else ()
    for experiment in bench.experiments:
        most = bench.ours("ceiling", experiment=experiment, steps=bench.count(1, 50), **bench.hardware)
        ours = _ours(bench, experiment, *variant)
        work = f"Training {_named(experiment, variant)}, against its network's two passes alone"
        row(f"{work}, images/s{ours.remarks}", ours.rates, most)


def highres(bench: Bench) -> None:
    for variant in _by_default_and_plainly(bench):
        ours, usual = (_ours(bench, "yolo11n", *recipe, *variant) for recipe in (["recipe=highres"], []))
        work = f"Training {_named('yolo11n recipe=highres', variant)}, against the papers' recipe"
        row(f"{work}, images/s{ours.remarks}", ours.rates, usual.rates)


def run(bench: Bench) -> None:
    """As many frames as seadronessee-mini. Each side starts without a cache, and validates every epoch."""
    images, epochs = (bench.count(117, 117), bench.count(42, 42)), bench.count(2, 200)

    def seconds(side: Side, **arguments: Any) -> tuple[list[float], Any]:
        shutil.rmtree(bench.scratch / "cache" / "frames", ignore_errors=True)
        data, start = bench.data_set(*images), time.perf_counter()
        answer = side("run", data=data, epochs=epochs, **bench.hardware, **arguments)
        return [time.perf_counter() - start], answer

    peer, _ = seconds(bench.peer)
    for variant in _by_default_and_plainly(bench):
        work = f"A run of {_named('yolo11n', variant)}, {epochs} × {images[0]} images, from command to exit"
        with bench.attempting(work):
            ours, answer = seconds(bench.ours, overrides=[*variant, *bench.overrides])
            row(f"{work}, s{_remarks(answer)}", ours, peer, less_is_better=True)
            if bench.is_on_gpu and not bench.weights:
                bench.weights = bench.scratch / answer["folder"]


def validation(bench: Bench) -> None:
    """Within training, of the same weights, so that both sides have as many boxes to suppress and score."""
    frames = bench.count(64, 1547)
    settings = {"data": bench.data_set(8, frames), "epochs": bench.repeats + 1, **bench.hardware}
    ours, peer = (
        side("validation", weights=weights, **settings)
        for side, weights in zip((bench.ours, bench.peer), bench.both_weights, strict=True)
    )
    work = (
        f"A validation epoch of {frames} frames, scored (mAP50 {ours['mAP50']:.2f} and {peer['mAP50']:.2f})"
    )
    row(f"{work}, s", ours["seconds"][1:], peer["seconds"][1:], less_is_better=True)


def memory(bench: Bench) -> None:
    """On a GPU, with a short last batch and a validation, which both come on top of a graph's memory."""
    data = bench.data_set(bench.count(16, 117), bench.count(8, 42))
    where = f"GPU memory under a cap of {MEMORY_CAP_GB} GB" if bench.is_on_gpu else "resident memory"
    for experiment in ("mfef_full", "dflm_full"):
        # A run this short has no trial unasked. Under the cap, the stack shrinks until it fits.
        for variant in [PLAIN, ("cuda_graph=true", "batches_at_once=8")] if bench.is_on_gpu else [()]:
            work = f"Peak {where}, {_named(experiment, variant)}"
            with bench.attempting(work):
                answer = bench.ours(
                    "peak_memory",
                    data=data,
                    epochs=bench.count(1, 3),
                    overrides=[f"experiment={experiment}", *variant, *bench.overrides],
                    cap=MEMORY_CAP_GB * 1e9,
                    **bench.hardware,
                )
                row(f"{work}, GB{_remarks(answer)}", [answer["bytes"] / 1e9])


def loader(bench: Bench) -> None:
    data = bench.data_set(bench.count(64, 2048, multiple_of=8))
    row(
        "Loader alone, one core, samples/s", *(side("loader", data=data) for side in (bench.ours, bench.peer))
    )
    data = bench.data_set(bench.count(64, 256, multiple_of=8))
    for frames, compressed in {"decoded frames": False, "compressed frames": True}.items():
        measured = bench.ours("loader", data=data, experiment="openwater_n", compressed=compressed)
        row(f"Loader alone, one core, `openwater_n`'s crops from {frames}, samples/s", measured)


def parts(bench: Bench) -> None:
    """The step alone. A ratio far below 1 is a part that is slower than its FLOPs explain."""
    images = bench.count(2, 8)
    timings = bench.ours(
        "parts", data=bench.data_set(8), images=images, repeats=bench.repeats, **bench.hardware
    )
    plain = timings[0]
    for timing in timings:
        work = f"A step with `{timing['case']}`, {timing['gflops']:.1f} GFLOPs"
        work += f", {1000 * median(timing['seconds']):.3g} ms an image, against the first"
        costs = ([1000 * seconds / one["gflops"] for seconds in one["seconds"]] for one in (timing, plain))
        row(f"{work}, ms per GFLOP{_remarks(timing)}", *costs, less_is_better=True)
