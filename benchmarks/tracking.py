"""Measure `sightings` on simulated flights: how well it groups, and what an hour of video costs.

    python benchmarks/tracking.py accuracy
    python benchmarks/tracking.py hour

Each prints a Markdown table, as in docs/sightings.md. The memory figure needs Linux.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import imageio_ffmpeg
import numpy as np

import openwater
from openwater.sightings.footage import Recording

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sightings.simulated_flights import ROUTES, SimulatedFlight, simulate

FOOTAGE = {"Waves": {"pictures": True}, "Featureless, with poses": {"poses": True}, "None": {}}
FLIGHTS = {2: 3, 30: 1}  # of each route, at each frame rate
LOOP = 10  # seconds


def measure_accuracy(folder: Path, objects: int, seed: int) -> None:
    print("| Footage | Frames/s | Objects | Have a sighting | Marked | Sightings each | Worst route |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for (name, footage), fps in product(FOOTAGE.items(), FLIGHTS):
        counts = np.zeros((len(ROUTES), 4), int)
        for (row, route), number in product(enumerate(ROUTES), range(FLIGHTS[fps])):
            flight = simulate(route, fps, 30, objects, seed + number * len(ROUTES) + row)
            with tempfile.TemporaryDirectory(dir=folder) as place:
                found = openwater.sightings(**flight.write(Path(place), **footage))
            counts[row] += flight.count(found.flight.sightings)
        total, own, marked, sightings = counts.sum(0)
        worst = (counts[:, 3] / counts[:, 0]).max()
        figures = (
            f"{total} | {own / total:.1%} | {marked / total:.1%} | {sightings / total:.2f} | {worst:.2f}"
        )
        print(f"| {name} | {fps} | {figures} |", flush=True)


def write_hour(folder: Path, route: str, objects: int, has_video: bool) -> None:
    flight = simulate(route, 30, 3600, objects, false_alarms=3)
    flight.write(folder)
    if has_video:  # a hovering camera sees the same again and again
        SimulatedFlight(30, flight.poses[: 30 * LOOP], []).write(folder / "loop", pictures=True)
        loop = ["-stream_loop", str(3600 // LOOP - 1), "-i", folder / "loop/card/flight.avi", "-c", "copy"]
        subprocess.run(
            [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *loop, folder / "card/flight.avi"], check=True
        )
    print(f"| {route} | {len(flight.records):,} |", end=" ", flush=True)


def time_hour(folder: Path, has_video: bool) -> None:
    start = time.process_time()
    found = openwater.sightings(predictions=folder / "flight", source=folder / "card" if has_video else None)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    start = time.process_time()
    if has_video:
        for _ in Recording(folder / "loop/card/flight.avi", is_annotated=False).frames():
            pass
    decoding = (time.process_time() - start) * 3600 / LOOP
    print(f"{len(found.flight.sightings):,} | {seconds:.0f} | {decoding:.0f} | {peak:.0f} MB |", flush=True)


def measure_hour(folder: Path) -> None:
    print("| Route | Detections | Sightings | CPU seconds | Of that, decoding | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)
    for route, objects, has_video in [("oblique turns", 2500, False), ("hover", 250, True)]:
        place = folder / route
        for step, arguments in {write_hour: (route, objects, has_video), time_hour: (has_video,)}.items():
            process = get_context("spawn").Process(target=step, args=(place, *arguments))  # for its own peak
            process.start()
            process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["accuracy", "hour"])
    parser.add_argument("--objects", type=int, default=15, help="in each flight of 30 seconds")
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "accuracy":
            measure_accuracy(Path(scratch), options.objects, options.seed)
        else:
            measure_hour(Path(scratch))
