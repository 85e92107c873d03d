"""Our side, in a process of its own like the peer's."""

import time
from pathlib import Path
from typing import Any

import openwater
from benchmarks.timing import LATENCY_CALLS, LOADER_SAMPLES, MIN_SCORE, rates, serve
from openwater.cli.main import main


def _command(*arguments: str) -> None:
    if main(arguments):
        raise RuntimeError(f"openwater {' '.join(arguments)} failed.")


def train(data: str, device: str, precision: str, epochs: int, overrides: list[str]) -> dict[str, Any]:
    """The `train` command itself, with checkpoints and W&B, watched from the start of each epoch."""
    from openwater.training.module import DetectionModule

    marks, start_epoch = [], DetectionModule.on_train_epoch_start

    def mark(module: DetectionModule) -> None:
        marks.append(time.time())
        start_epoch(module)

    DetectionModule.on_train_epoch_start = mark
    _command(
        "train",
        *(f"data.root={data}", f"output=runs/{time.time_ns()}", f"epochs={epochs}", "logger.mode=offline"),
        *("recipe.warmup_epochs=0", "recipe.min_warmup_batches=0", "augmentation.close_mosaic=0"),
        *(f"trainer.accelerator={device}", f"trainer.precision={precision}"),
        f"trainer.check_val_every_n_epoch={epochs}",
        *overrides,
    )
    return {"epoch_starts": marks}


def loader(data: str) -> list[float]:
    import cv2

    from openwater.building import build
    from openwater.data.batches import TrainingBatches
    from openwater.data.cache import cached
    from openwater.data.samples import DecodedSamples
    from openwater.datasets import folder
    from openwater.experiments.configs import Configs, plain

    samples = cached(DecodedSamples(folder(data).split("train"), 640), budget_gb=40)
    augmentation = build(plain(Configs().compose("train", [])[0].augmentation))
    batches = TrainingBatches(samples, augmentation, 640, epochs=200, seed=0)
    cv2.setNumThreads(1)
    return rates(lambda: (batches.sample(*divmod(n, len(samples))) for n in range(LOADER_SAMPLES)))


def layers(weights: str, output: str) -> list[str]:
    """Writes each convolution's and batch norm's tensors in the order of their use. Returns the classes."""
    import torch

    from openwater.inference.weights import load_weights

    (detector, card), states = load_weights(Path(weights)), []
    for layer in detector.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda layer, _: states.append(layer.state_dict()))
    detector(torch.zeros(1, 3, 64, 64))
    torch.save(states, output)
    return list(card.classes)


def export(weights: str, runtime: str) -> str:
    _command("export", f"weights={weights}", f"format={runtime}", "frame_size=1920x1080", f"output={runtime}")
    return runtime


def predict(model: str, source: str, device: str, batch: int) -> dict[str, Any]:
    predictor, counts = openwater.load(model, threshold=MIN_SCORE, device=device, batch_size=batch), []

    def work() -> list[int]:
        counts[:] = map(len, predictor.stream(source))
        return counts

    return {"rates": rates(work), "detections": sum(counts)}


def latency(model: str, source: str, device: str) -> list[float]:
    from openwater.data.images import read_image

    predictor, image = openwater.load(model, threshold=MIN_SCORE, device=device), read_image(Path(source))
    return rates(lambda: (predictor(image) for _ in range(LATENCY_CALLS)))


if __name__ == "__main__":
    serve(train, loader, layers, export, predict, latency)
