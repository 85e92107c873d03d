"""Rows that time each command from start to exit, on a few frames and on as many as SeaDronesSee has."""

import shutil
import time
from typing import Any

from benchmarks.bench import Bench, row

SIZES = [(16, 8), (8930, 1547)]  # train and val


def commands(bench: Bench) -> None:
    weights = f"weights={bench.trained}"
    _command(bench, "`profile`, mfef_full", "profile", "experiment=mfef_full")
    _command(bench, "`export`", "export", weights)
    for sizes in SIZES:
        train, val = (bench.count(size, size) for size in sizes)
        root = bench.data_set(train, val)
        data, frames, runs = f"data.root={root}", root / "images" / "val", bench.scratch / f"scored-{val}"
        everything = {
            "`inspect`": ["inspect", data],
            "`convert`": ["convert", data, "format=coco", "output=copy"],
            "Planning a sweep": ["train", "-m", "sweep=mfef_table3", "seed=0,1,2", data, "dry_run=true"],
        }
        for work, arguments in everything.items():
            _command(bench, f"{work}, {train + val:,} frames", *arguments)
        shutil.rmtree(bench.scratch / "copy", ignore_errors=True)
        predictions = f"predictions={runs}/model/predictions.json"
        only_val = {
            "`evaluate`": ["evaluate", weights, data, f"output={runs}/model"],
            "`evaluate` of its predictions": ["evaluate", predictions, data, f"output={runs}/file"],
            "`report` of those two": ["report", f"runs={runs}"],
            "`predict`": ["predict", weights, f"source={frames}"],
            "`predict draw=false`": ["predict", weights, f"source={frames}", "draw=false"],
        }
        for work, arguments in only_val.items():
            _command(bench, f"{work}, {val:,} frames", *arguments)
        _timed(bench, f"`predictor.stream`, {val:,} frames", "stream", model=bench.trained, source=frames)


def _command(bench: Bench, work: str, *arguments: str) -> None:
    _timed(bench, work, "command", arguments=arguments)


def _timed(bench: Bench, work: str, task: str, **arguments: Any) -> None:
    with bench.attempting(work):
        start = time.perf_counter()
        peak = bench.ours(task, **arguments)
        row(f"{work} (peak {peak / 1e6:,.0f} MB), s", [time.perf_counter() - start])
