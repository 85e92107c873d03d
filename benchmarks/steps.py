"""Our step alone, without loading or the optimiser."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities import move_data_to_device
from torch.utils._pytree import tree_leaves

from benchmarks.timing import rates
from openwater.building import build
from openwater.config.composing import Configs, resolve_config
from openwater.data.batches import Batch, TrainingBatches, collate
from openwater.data.samples import DecodedSamples, Sample
from openwater.datasets import folder
from openwater.evaluation.profiling import measure_size
from openwater.memory import keep_freed_memory
from openwater.models.build import PARTS, build_detector
from openwater.models.detector import Detector, channels_last
from openwater.training.speed.capture import CapturedStep, Recorder
from openwater.training.step import Losses, Step

CROWD = 500


class NetworkAlone(Step):
    def losses(self, batch: Batch) -> Losses:
        outputs = [leaf for leaf in tree_leaves(self.outputs(batch.images)) if torch.is_tensor(leaf)]
        return {"sum": sum(output.sum(dtype=torch.float32) for output in outputs)}


def ceiling(experiment: str, steps: int, device: str, precision: str) -> list[float]:
    settings = _settings([f"experiment={experiment}"])
    size, images = settings["image_size"], settings["batch_size"]
    noise = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    batch = collate([Sample(noise, np.zeros((0, 4)), np.zeros(0))] * images)
    return rates(_work(NetworkAlone(_detector(settings, 5, device), precision), batch, steps))


def cases() -> list[tuple[list[str], bool]]:
    """Changes to yolo11n, and whether its images are crowded."""
    parts = [f"{group}={name}" for group in ("neck", "pooling") for name in Configs().options(group)]
    others = [part for part in parts if part not in ("neck=pan", "pooling=sppf")]
    changes = ["experiment=yolo11n", *others, "backbone=timm", "augmentation=som", "image_size=1280"]
    return [*(([change], False) for change in changes), (["experiment=yolo11n"], True)]


def time_case(
    overrides: list[str], is_crowded: bool, data: str, images: int, repeats: int, device: str, precision: str
) -> dict[str, Any]:
    settings, split = _settings(overrides), folder(data).split("train")
    size, augmentation = settings["image_size"], build(settings["augmentation"])
    edit = augmentation.multiplication and augmentation.multiplication.for_split(split)
    batches = TrainingBatches(DecodedSamples(split, size, edit), augmentation, size, epochs=200, seed=0)
    samples = [batches.sample(0, number % len(split.frames)) for number in range(images)]
    if is_crowded:
        corners = np.random.default_rng(0).uniform(0, size - 12, (CROWD, 2))
        boxes = np.hstack([corners, corners + 12])
        samples = [Sample(sample.image, boxes, np.zeros(CROWD)) for sample in samples]
    detector = _detector(settings, len(split.classes), device)
    gflops = measure_size(detector, size)["gflops"]
    work = _work(Step(detector, precision), collate(samples), steps=1 if device == "cpu" else 20)
    case = " ".join(overrides) + f", {CROWD} objects an image" * is_crowded
    return {"case": case, "gflops": gflops, "seconds": [1 / rate for rate in rates(work, repeats)]}


def _settings(overrides: list[str]) -> dict[str, Any]:
    return resolve_config(Configs().compose("train", overrides)[0])


def _detector(settings: dict[str, Any], classes: int, device: str) -> Detector:
    detector = build_detector({part: settings[part] for part in PARTS}, classes)
    return channels_last(detector.to(device))


def _work(plain_step: Step, batch: Batch, steps: int) -> Callable[[], range]:
    """Tuned as training is, and as one captured graph on a GPU. It gives an item per image."""
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    device = next(plain_step.detector.parameters()).device
    step = CapturedStep(plain_step, Recorder()) if device.type == "cuda" else plain_step
    batch = move_data_to_device(batch, device)

    def work() -> range:
        losses = [step(batch) for _ in range(steps)]
        next(iter(losses[-1].values())).item()  # waits for the device
        return range(steps * len(batch.images))

    return work
