"""Run folders without training: detections are the labels, shaken, and all else is written as a run does."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import torch
import yaml
from support import settings

from openwater.boxes import Detections
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.result import record_scores, write_predictions
from openwater.files import write_file, write_json
from openwater.outputs import write_result


def shaken(split, skill, seed):
    """The higher the skill, from 0 to 1, the fewer and the smaller the mistakes."""
    random, detections = np.random.default_rng([seed, round(skill * 1000)]), []
    for frame in split.frames:
        boxes, labels = frame.boxes[~frame.ignored], frame.objects
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = boxes + sides * random.uniform(-0.5, 0.5, boxes.shape) * (1.1 - skill)
        labels = np.where(random.random(len(labels)) < 0.05, (labels + 1) % len(split.classes), labels)
        seen = random.random(len(labels)) < 0.4 + 0.6 * skill
        corners = random.uniform(0, 0.9, (3, 2)) * (frame.width, frame.height)
        boxes = np.r_[boxes[seen], np.c_[corners, corners + random.uniform(8, 24, (3, 2))]]
        labels = np.r_[labels[seen], random.integers(len(split.classes), size=3) * (random.random(3) < 0.2)]
        scores = np.r_[random.beta(5, 2, seen.sum()), random.beta(1, 5, 3)]
        order = np.argsort(-scores)
        detections.append(
            Detections(*(torch.from_numpy(values[order]) for values in (boxes, scores, labels)))
        )
    return detections


def stage_evaluation(folder, dataset, name, skill=0.7):
    split = dataset.split("val")
    write_result(
        folder,
        {
            "name": name,
            **record_scores(
                folder, dataset, split, write_predictions(folder, split, shaken(split, skill, 0))
            ),
        },
    )
    return folder


def settings_id(dataset, arguments):
    return digest([dataset.split("val").fingerprint(), list(arguments)])


def stage_run(output, dataset, arguments, seed=0, skill=0.7, epochs=4):
    split, shared_id = dataset.split("val"), settings_id(dataset, arguments)
    name, run_id = f"{arguments[0].partition('=')[2]}-seed{seed}", digest([shared_id, seed])
    folder = output / f"{name}-{run_id}"
    write_json(folder / "run.json", {"id": run_id})
    write_file(folder / "config.yaml", yaml.safe_dump(settings(*arguments) | {"seed": seed}, sort_keys=False))
    scores = record_scores(
        folder, dataset, split, write_predictions(folder, split, shaken(split, skill, seed))
    )
    metrics, progress = scores["metrics"], 1 - np.exp(-np.arange(1, epochs + 1) * 5 / epochs)
    history = {
        "epoch": range(1, epochs + 1),
        "loss_box": 3 - skill - progress,
        "AP": metrics["AP"] * progress,
    }
    history |= {"APs": (metrics["APs"] or 0) * progress, "paper_mAP50": metrics["paper"]["mAP50"] * progress}
    write_file(folder / "history.csv", pd.DataFrame(history).to_csv(index=False))
    profile = {"params_fused": round(3e6 * skill), "gflops": 10 * skill, "timed_on": "no device"}
    identity = {"id": run_id, "settings_id": shared_id, "name": name, "seed": seed, "choices": {}}
    training = {"device": "no device", "images": len(dataset.split("train").frames)}
    profile |= {"fps": 100 / skill, "ms_per_image": 4 * skill**2}
    write_result(folder, identity | scores | {"training": training, "profile": profile})
    return folder


def stage_manifest(output, table, ids):
    """`ids` has a settings id for each row."""
    manifest = asdict(table)
    for row, shared_id in zip(manifest["rows"], ids, strict=True):
        row["settings_id"] = None if row["not_built"] else shared_id
    write_json(output / "sweeps" / f"{table.name}-{digest(ids)}.json", manifest)
