"""Shared by tests of every layer."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import torch

from openwater.cli.main import main
from openwater.config.composing import Configs, resolve_config
from openwater.config.invocation import read_invocation
from openwater.data.batches import collate
from openwater.data.index import Frame, Split
from openwater.data.samples import Sample
from openwater.experiments.runs.job import JobMaker
from openwater.experiments.sweeps.expansion import expand
from openwater.models.build import PARTS, build_detector

# A run that takes about a second.
TINY = [
    "data=synthetic",
    "data.limit=5",
    "model.width=0.125",
    "epochs=1",
    "batch_size=2",
    "image_size=96",
    "logger=none",
    # Wherever the tests run, so that results can be compared exactly.
    "trainer.accelerator=cpu",
    "trainer.precision=32",
]


@cache
def settings(*overrides):
    return resolve_config(Configs().compose("train", overrides)[0])


def detector(*overrides, num_classes=5):
    return build_detector({part: settings(*overrides)[part] for part in PARTS}, num_classes)


def frame(boxes, labels, ignored=None, *, number=1, size=(640, 480), path=None):
    return Frame(
        number,
        f"{number}.png",
        path or Path(f"{number}.png"),
        *size,
        np.array(boxes, np.float64).reshape(-1, 4),
        np.array(labels, np.int64),
        np.array([False] * len(labels) if ignored is None else ignored, bool),
    )


def split(frames, classes=("swimmer", "boat", "buoy")):
    return Split("val", frames, classes, tuple(range(1, len(classes) + 1)))


@torch.no_grad()
def disturbed(module):
    """With no zero weight or neutral batch norm behind which a mistake could hide."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for tensor in (layer.weight, layer.running_var):
                tensor.uniform_(0.7, 1.3)
            for tensor in (layer.bias, layer.running_mean):
                tensor.uniform_(-0.3, 0.3)
    for parameter in module.parameters():
        if parameter.abs().max() < 0.01:
            parameter.uniform_(-0.2, 0.2)
    return module.eval()


def random_batch(count=2, size=64, objects=3, seed=0):
    random = np.random.default_rng(seed)
    samples = []
    for _ in range(count):
        corners = random.uniform(0, size * 0.6, (objects, 2))
        boxes = np.hstack([corners, corners + random.uniform(3, size * 0.4, (objects, 2))])
        image = random.integers(256, size=(size, size, 3), dtype=np.uint8)
        samples.append(Sample(image, boxes.astype(np.float32), random.integers(5, size=objects)))
    return collate(samples)


def train(output, *overrides):
    """The exit status of a tiny `openwater train`."""
    return main(["train", *TINY, f"output={output}", *map(str, overrides)])


def run_folders(output):
    return sorted(path.parent for path in Path(output).glob("*/run.json"))


def trained(output, *overrides):
    """The folder of a tiny run, which must be the only one in `output`."""
    assert train(output, *overrides) == 0
    (folder,) = run_folders(output)
    return folder


def result(folder):
    return json.loads((folder / "result.json").read_bytes())


def outcome(folder):
    """All of a run that must not depend on how it was run."""
    files = ("model.safetensors", "last.safetensors", "history.csv", "predictions.json")
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in files}


def guide_files():
    """Name → text of each file that docs/extending.md has its reader write."""
    guide = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
    return dict(re.findall(r"^`([\w/.]+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL | re.MULTILINE))


def job(*overrides):
    invocation = read_invocation("train", [*TINY, *overrides])
    ((config,),) = expand(invocation.configs, invocation.overrides, multirun=False).tables[0].configs.values()
    return JobMaker("test", runs_elsewhere=False)(config)
