"""What openwater computes today, in a few numbers for each part of a run.

After a change that is meant to move them, add it to CHANGES in results_version.py, and run this file.
Running it also adds the outputs of a new config choice, which needs no new version.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from inference import spots
from safetensors.torch import load_file
from support import detector, job, random_batch, settings, split, trained
from support import frame as labelled_frame

import openwater
from openwater.boxes import Detections
from openwater.building import build
from openwater.config.composing import Configs
from openwater.data.batches import TrainingBatches
from openwater.evaluation.metrics import score
from openwater.experiments.runs.results_version import RESULTS_VERSION
from openwater.inference.weights import without_downloads
from openwater.models.build import PARTS, build_detector
from openwater.training.speed.rehearsal import condition_weights
from openwater.training.step import Step

FILE = Path(__file__).with_suffix(".json")
TOLERANCE = 1e-3  # CPUs and library versions round differently
PIXEL_TOLERANCE = 1e-2  # OpenCV's colours depend on the CPU's instructions


def samples(aspect, *overrides):
    """Decoding, resizing, pasting, cropping and augmentation."""
    made = job("data.object_scale=6", "epochs=20", *overrides)
    cropper = made.cropper(made.dataset.split("train"))
    data = TrainingBatches(made.frames("train"), build(made.settings.augmentation), 96, 20, 0, cropper)
    numbers = []
    for epoch in (0, 1, 19):
        images, (boxes, labels, _) = data[epoch, [0, 1, 2, 3, 4]]
        pixels = images.double()
        if aspect == "pixels":
            numbers += [*pixels.mean((0, 1, 2)), pixels[:, :48].mean(), pixels.diff(dim=1).abs().mean()]
        else:
            numbers += [*boxes.sum((0, 1)), labels.sum()]
    return numbers


def model(*overrides):
    """Initial weights, the network, assignment, losses and decoding."""
    torch.manual_seed(0)
    network = build_detector(without_downloads({part: settings(*overrides)[part] for part in PARTS}), 5)
    numbers = [sum(parameter.detach().double().abs().sum() for parameter in network.parameters())]
    condition_weights(network)  # or rounding would be amplified
    batch, step = random_batch(size=128), Step(network.train(), "fp32")
    with torch.no_grad():
        outputs = step.outputs(batch.images)
        losses = network.head.loss(outputs, batch.targets)
        boxes, scores = network.head.eval().decode(outputs)
    return [*numbers, *losses.values(), boxes.std(), scores.std(), scores.max(), *scores[0, :3].amax(1)]


def schedule(name):
    """Which batches make each update, and at what rates."""
    recipe, numbers = build(settings(f"recipe={name}")["recipe"]), []
    optimizer = recipe.optimizer(torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.BatchNorm1d(1)))
    for epoch in (0, 1, recipe.epochs // 2, recipe.epochs - 1):
        windows = recipe.windows(epoch, 56 * recipe.batch_size + 1)
        recipe.set_rates(optimizer, epoch, windows[-1][-1], 57)
        numbers += [len(windows), len(windows[-1])]
        numbers += [group[key] for group in optimizer.param_groups for key in ("lr", "weight_decay")]
    return numbers


def detections(**options):
    """Letterboxing, views, suppression and merging, with a toy detector of coloured boxes."""
    with tempfile.TemporaryDirectory() as folder:
        weights = spots.write_weights(Path(folder) / "model.safetensors")
        options |= {"threshold": 0.1, "device": "cpu", "precision": "fp32"}
        predictor = openwater.load(weights, trust=[spots.__name__], **options)
    found = predictor(spots.scene((701, 399), swimmer=(41, 63, 58, 77), boat=(230, 101, 431, 207)))
    return [*found.scores, *found.boxes.flatten()]


def metrics():
    random, frames, found = np.random.default_rng(0), [], []
    for number in range(12):
        corners = random.uniform(0, 300, (20, 2))
        boxes, labels = (
            np.hstack([corners, corners + random.uniform(5, 150, (20, 2))]),
            random.integers(3, size=20),
        )
        frames.append(labelled_frame(boxes, labels, random.random(20) < 0.1, number=number))
        moved = torch.tensor(boxes + random.normal(0, 4, (20, 4))).float()
        found.append(Detections(moved, torch.tensor(random.random(20)).float(), torch.tensor(labels)))
    scored = score(split(frames), found, 100)
    return [
        *(scored[name] for name in ("AP", "AP50", "APs", "APl", "AR10")),
        scored["paper"]["mAP50_95"],
        scored["paper"]["R"],
    ]


def whole_run(*overrides):
    """Accumulation, clipping, the optimiser and the EMA, at a rate so low that rounding does not snowball."""
    gentle = "recipe.lr=1e-5", "recipe.ema_ramp=3", "recipe.min_warmup_batches=2", "recipe.warmup_epochs=0"
    with tempfile.TemporaryDirectory() as output:
        folder = trained(output, "data.object_scale=12", "epochs=2", "augmentation=none", *gentle, *overrides)
        history, weights = pd.read_csv(folder / "history.csv"), load_file(folder / "last.safetensors")
        steps = torch.load(folder / "last.ckpt")["global_step"]
        statistics = sum(value.sum() for name, value in weights.items() if "running_var" in name)
        bias = weights["head.class_branches.0.2.bias"].double() - initial_bias()
        return [*history["loss_class"], *history["lr"], steps, statistics, bias.sum()]


def initial_bias():
    return detector("model.width=0.125").head.class_branches[0][2].bias.detach().double()


def cases():
    options, found = Configs().options, {}
    for choice in [*(f"augmentation={name}" for name in options("augmentation")), "working_size=320"]:
        found |= {f"{choice}: {aspect}": partial(samples, aspect, choice) for aspect in ("boxes", "pixels")}
    found |= {f"recipe={name}": partial(schedule, name) for name in options("recipe")}
    for group in ("experiment", "assigner", "box_loss", "class_loss"):
        found |= {f"{group}={name}": partial(model, f"{group}={name}") for name in options(group)}
    found["one pass"] = detections
    found["tiles"] = partial(detections, image_size=320, views={"tile": 128, "whole_frame": True})
    found["flips and scales"] = partial(detections, views={"flip": True, "scales": [1, 0.7]})
    found["metrics"] = metrics
    found["SGD run"] = partial(
        whole_run, "recipe.images_per_update=4", "recipe.warmup_bias_lr=0", "recipe.lr=1e-3"
    )
    return found


def numbers_of(case):
    return [float(f"{float(number):.7g}") for number in case()]


def agree(name, stored, now):
    tolerance = PIXEL_TOLERANCE if name.endswith("pixels") else TOLERANCE
    return len(stored) == len(now) and np.allclose(now, stored, rtol=tolerance, atol=1e-9)


if __name__ == "__main__":
    stored = json.loads(FILE.read_bytes()) if FILE.exists() else {"version": 0, "outputs": {}}
    outputs = {name: numbers_of(case) for name, case in cases().items()}
    kept = {name: old for name, old in stored["outputs"].items() if agree(name, old, outputs.get(name, []))}
    if (moved := stored["outputs"].keys() & outputs.keys() - kept.keys()) and stored[
        "version"
    ] == RESULTS_VERSION:
        raise SystemExit(f"These outputs have moved, so add to CHANGES first: {', '.join(sorted(moved))}")
    lines = ",\n".join(f"  {json.dumps(name)}: {kept.get(name, now)}" for name, now in outputs.items())
    FILE.write_text(f'{{"version": {RESULTS_VERSION}, "outputs": {{\n{lines}\n}}}}\n')
