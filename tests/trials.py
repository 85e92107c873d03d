"""A small job's trial, without the run."""

from dataclasses import replace

import torch
from support import job

from openwater.experiments.runs import train_job
from openwater.training.speed.choice import _Search
from openwater.training.speed.trial import Examiner

SMALL = [
    *("model=yolov8n", "model.width=0.0625", "model.levels=[3,4,5]", "image_size=64"),
    *("data.object_scale=12", "recipe.images_per_update=4", "epochs=3"),
]


def with_part(name):
    return f"pooling._target_=odd_parts.{name}"


def step_request(*overrides, device="cpu"):
    """Of a job on the CPU, whatever `device` it then names."""
    small = job(*SMALL, *overrides)
    data = train_job.job_data(small, torch.device("cpu"))
    request = train_job.step_request(small, train_job.initial_detector(small)[0], data, torch.device("cpu"))
    return replace(request, device=torch.device(device))


def examiner(folder, *overrides, device="cpu"):
    """In this process."""
    return Examiner(_Search(step_request(*overrides, device=device), folder / "none")._case())
