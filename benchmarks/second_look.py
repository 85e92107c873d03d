"""Rows that time a second look against one pass at 1920 px, with the AP of each, on openwater_n."""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import matplotlib.pyplot as plt
import numpy as np
import torch

from benchmarks import workload
from benchmarks.bench import Bench, row
from openwater.boxes import Detections
from openwater.data.images import encode_image, read_image
from openwater.data.index import Frame, Split
from openwater.evaluation.metrics import score
from openwater.inference.weights import read_card

CLASSES = ("swimmer", "boat")
RUNTIMES = {"torch": "PyTorch", "onnx": "ONNX Runtime", "openvino": "OpenVINO"}
ONE_PASS = {"second_look": False}
OTHER_VIEWS = {"A second look after 0.5": {"first_pass": 0.5}, "One full pass": ONE_PASS}
CROWD = 500
PLOT = Path("outputs/second-look.png")

Point = tuple[float, list[float]]  # ms a 4K frame, and each class's AP


def second_look(bench: Bench) -> None:
    ours = replace(bench.ours, module="benchmarks.ours_high_resolution")
    peer = replace(bench.peer, module="benchmarks.peer_high_resolution")
    (weights, adopted), val, device = bench.both_weights, bench.source.split("val"), bench.device
    folder, video, images = (
        bench.scratch / "4k",
        bench.scratch / "1080p.mp4",
        [one.path for one in val.frames],
    )
    workload.write_folder(bench.source, folder, bench.count(20, 256))
    workload.write_video(bench.source, video, bench.count(30, 256))
    exported = [] if bench.is_on_gpu else ["onnx", "openvino"]
    models = ours("prepare", weights=weights, data=bench.data.resolve(), runtimes=exported)
    first_pass = read_card(bench.scratch / models["torch"]).views.first_pass
    peer_models = {"torch": adopted} | {
        name: peer("export", weights=adopted, runtime=name) for name in exported
    }

    on_folder = {
        name: peer("predict", model=one, source=folder, device=device) for name, one in peer_models.items()
    }
    fastest = max(on_folder, key=lambda name: median(on_folder[name]))
    on_video = peer("predict", model=peer_models[fastest], source=video, device=device)
    peer_ap = _ap(val, peer("detections", model=adopted, images=images, device=device))
    points = {f"Ultralytics, {RUNTIMES[name]}": (_ms(own), peer_ap) for name, own in on_folder.items()}
    against = f"against Ultralytics at 1920 in {RUNTIMES[fastest]} (AP {_listed(peer_ap)}), frames/s"

    for name, model in models.items():
        keys = {"model": model, "device": device, "views": {}}
        ap, timed = (
            _ap(val, ours("detections", images=images, **keys)),
            ours("predict", source=folder, **keys),
        )
        work = f"A second look after {first_pass} in {RUNTIMES[name]} (AP {_listed(ap)})"
        row(f"{work} on 4K JPEGs, {against}", timed, on_folder[fastest])
        row(f"{work} on 1080p video, {against}", ours("predict", source=video, **keys), on_video)
        points[f"Tuned second look, {RUNTIMES[name]}"] = _ms(timed), ap

    best = min(models, key=lambda name: points[f"Tuned second look, {RUNTIMES[name]}"][0])
    keys = {"model": models[best], "device": device}
    for name, views in OTHER_VIEWS.items():
        timed = ours("predict", source=folder, views=views, **keys)
        ap = _ap(val, ours("detections", images=images, views=views, **keys))
        work = f"{name} in {RUNTIMES[best]} (AP {_listed(ap)})"
        row(f"{work} on 4K JPEGs, {against}", timed, on_folder[fastest])
        row(f"{work} on 1080p video, {against}", ours("predict", source=video, views=views, **keys), on_video)
        points[f"{name}, {RUNTIMES[best]}"] = _ms(timed), ap
    for scene, count in {"Empty sea": 0, f"A crowd of {CROWD}": CROWD}.items():
        source = _write_scene(val, bench.scratch / f"scene-{count}", count, bench.count(8, 64))
        twice, once = (ours("predict", source=source, views=views, **keys) for views in ({}, ONE_PASS))
        row(f"{scene} in {RUNTIMES[best]}: a second look, against our own full pass, frames/s", twice, once)

    if answer := peer("sliced", model=adopted, source=folder, images=images, device=device):
        ap = _ap(val, answer["records"])
        row(f"Ultralytics with SAHI in PyTorch (AP {_listed(ap)}) on 4K JPEGs, frames/s", answer["rates"])
        points["Ultralytics with SAHI"] = _ms(answer["rates"]), ap
    _plot(points)


def _ms(rates: list[float]) -> float:
    return 1000 / median(rates)


def _listed(ap: list[float]) -> str:
    return " and ".join(f"{own:.1f}" for own in ap)


def _ap(split: Split, records: list[dict[str, Any]]) -> list[float]:
    found = []
    for number in range(len(split.frames)):
        own = [record for record in records if record["image"] == number]
        boxes, scores = (torch.tensor([record[key] for record in own]) for key in ("box", "score"))
        labels = torch.tensor([split.classes.index(record["class"]) for record in own], dtype=torch.long)
        found.append(Detections(boxes.view(-1, 4), scores, labels))
    per_class = score(split, found, 100)["per_class"]
    return [100 * per_class[name]["AP"] for name in CLASSES]


def _write_scene(split: Split, folder: Path, swimmers: int, copies: int) -> Path:
    """A 4K frame of real water, with real swimmers pasted into it."""
    frame = max(split.frames, key=lambda one: (one.width, -len(one.boxes)))
    image, (left, top) = read_image(frame.path), _empty_corner(frame)
    water = image[top : top + frame.height // 3, left : left + frame.width // 3]
    scene = cv2.copyMakeBorder(
        water, 0, frame.height - len(water), 0, frame.width - water.shape[1], cv2.BORDER_REFLECT
    )
    donor = max(split.frames, key=lambda one: (one.width, (one.labels == 0).sum()))
    pixels, random = read_image(donor.path), np.random.default_rng(0)
    boxes = donor.boxes[donor.labels == split.classes.index("swimmer")].astype(int)
    for x0, y0, x1, y1 in random.choice(boxes, swimmers):
        patch = pixels[y0:y1, x0:x1]
        x, y = random.integers([frame.width - patch.shape[1], frame.height - len(patch)])
        scene[y : y + len(patch), x : x + patch.shape[1]] = patch
    folder.mkdir()
    for number in range(copies):
        (folder / f"{number}.jpg").write_bytes(encode_image(scene))
    return folder


def _empty_corner(frame: Frame) -> tuple[int, int]:
    """Of a ninth of the frame that no object reaches into, from the bottom up, away from any shore."""
    width, height = frame.width // 3, frame.height // 3
    for top, left in product((2 * height, height, 0), (0, width, 2 * width)):
        overlaps = (frame.boxes[:, :2] < [left + width, top + height]) & (frame.boxes[:, 2:] > [left, top])
        if not overlaps.all(1).any():
            return left, top
    raise SystemExit(f"The benchmark needs some empty water in {frame.path}.")


def _plot(points: dict[str, Point]) -> None:
    figure, panels = plt.subplots(1, len(CLASSES), figsize=(10, 3.4), layout="constrained")
    for column, axes in enumerate(panels):
        for number, (name, (ms, ap)) in enumerate(points.items()):
            axes.plot(ms, ap[column], "s" if "Ultralytics" in name else "o", color=f"C{number}", label=name)
        axes.set(xscale="log", xlabel="ms per 4K frame, from the file", ylabel=f"{CLASSES[column]} AP")
        axes.xaxis.set(major_locator=plt.LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        axes.minorticks_off()
        axes.margins(0.12)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=110)
    print(f"The plot is in {PLOT}", file=sys.stderr)
