"""Our side, in a process of its own like the peer's."""

import json
import logging
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openwater
from benchmarks.timing import LATENCY_CALLS, LOADER_SAMPLES, MIN_SCORE, rates, serve
from openwater.cli.main import main
from openwater.processes import Interrupted


def _command(*arguments: str) -> None:
    if main(arguments):
        raise RuntimeError(f"openwater {' '.join(arguments)} failed.")


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Gathers what the fast path says when it falls back."""
    said: list[str] = []
    handler, logger = logging.Handler(logging.WARNING), logging.getLogger("openwater.training")
    handler.emit = lambda record: said.append(record.getMessage())
    logger.addHandler(handler)
    yield said
    logger.removeHandler(handler)


def _times_of(method: str) -> list[float]:
    """Fills with the time of each call of this method of the LightningModule."""
    from openwater.training.module import DetectionModule

    marks, original = [], getattr(DetectionModule, method)

    def mark(*arguments: Any) -> None:
        marks.append(time.time())
        original(*arguments)

    setattr(DetectionModule, method, mark)
    return marks


def _train_arguments(
    output: Path, epochs: int, overrides: list[str], data: str, device: str, precision: str
) -> list[str]:
    arguments = ["train", f"data.root={data}", f"output={output}", f"epochs={epochs}"]
    if "logger=none" not in overrides:
        arguments.append("logger.mode=offline")
    return [*arguments, f"trainer.accelerator={device}", f"trainer.precision={precision}", *overrides]


def run(epochs: int, overrides: list[str], **settings: Any) -> dict[str, Any]:
    """The `train` command itself, with checkpoints and W&B."""
    output = Path(f"runs/{time.time_ns()}")
    with _warnings() as said:
        _command(*_train_arguments(output, epochs, overrides, **settings))
    (result,) = output.glob("*/result.json")
    step = json.loads(result.read_bytes())["training"]["step_choice"]
    return {"folder": str(result.parent), "warnings": said, "step": step}


def train(epochs: int, overrides: list[str], planned_epochs: int = 200, **settings: Any) -> dict[str, Any]:
    """The first `epochs` of a long run, which are made like most of its others, without validation."""
    from openwater.training.module import DetectionModule

    answer: dict[str, Any] = {"epoch_starts": []}
    start_epoch = DetectionModule.on_train_epoch_start

    def mark(module: DetectionModule) -> None:
        answer["epoch_starts"].append(time.time())
        answer["step"] = str(module.plan)
        if len(answer["epoch_starts"]) == epochs:
            raise Interrupted(signal.SIGTERM)
        start_epoch(module)

    DetectionModule.on_train_epoch_start = mark
    steady = ["recipe.warmup_epochs=0", "recipe.min_warmup_batches=0", "augmentation.close_mosaic=0"]
    overrides = [*steady, f"trainer.check_val_every_n_epoch={planned_epochs}", *overrides]
    with _warnings() as said:
        status = main(_train_arguments(Path(f"runs/{time.time_ns()}"), planned_epochs, overrides, **settings))
    if status != Interrupted(signal.SIGTERM).exit_status:
        raise RuntimeError("Training ended before its epochs were timed.")
    return answer | {"warnings": said, "bytes": _peak_gpu_memory()}


def validation(weights: str, **settings: Any) -> dict[str, Any]:
    """From the end of an epoch's training to its scores."""
    starts, ends = _times_of("on_train_batch_end"), _times_of("on_train_epoch_end")
    still = ["recipe.lr=0", "recipe.warmup_bias_lr=0", "recipe.ema_decay=1", "recipe.ema_ramp=0"]
    folder = Path(run(overrides=[f"weights={weights}", *still], **settings)["folder"])
    return {
        "seconds": [end - start for start, end in zip(starts, ends, strict=True)],
        "mAP50": json.loads((folder / "result.json").read_bytes())["last_metrics"]["paper"]["mAP50"],
    }


def peak_memory(device: str, cap: float, **settings: Any) -> dict[str, Any]:
    import torch

    if device == "cpu":
        return run(device=device, **settings) | {"bytes": _peak_resident()}
    torch.cuda.set_per_process_memory_fraction(min(cap / torch.cuda.mem_get_info()[1], 1.0))
    return run(device=device, **settings) | {"bytes": _peak_gpu_memory()}


def _peak_gpu_memory() -> int:
    import torch

    return torch.cuda.max_memory_reserved()


def _peak_resident() -> int:
    """Linux's high-water mark. That of `getrusage` starts from the parent's."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def command(arguments: list[str]) -> int:
    _command(*arguments)
    return _peak_resident()


def stream(model: str, source: str) -> int:
    for _ in openwater.load(model).stream(source):
        pass
    return _peak_resident()


def index(data: str) -> dict[str, float]:
    import psutil

    from openwater.datasets import folder

    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    dataset = folder(data)
    return {
        "seconds": time.perf_counter() - start,
        "peak": (_peak_resident() - before) / 1e6,
        "kept": (psutil.Process().memory_info().rss - before) / 1e6,
        "images": len(dataset.split("train").frames),
    }


def ceiling(**settings: Any) -> list[float]:
    from benchmarks import steps

    return steps.ceiling(**settings)


def parts(**settings: Any) -> list[dict[str, Any]]:
    from benchmarks import steps

    timings = []
    for case in steps.cases():
        with _warnings() as said:
            timings.append(steps.time_case(*case, **settings) | {"warnings": said})
    return timings


def loader(data: str, experiment: str = "yolo11n", compressed: bool = False) -> list[float]:
    """With `compressed`, the cache has room only for the JPEG form of frames, as for a large data set."""
    import cv2

    from openwater.building import build
    from openwater.config.composing import Configs, resolve_config
    from openwater.data.batches import TrainingBatches
    from openwater.data.cache import bytes_to_build, cache_frames
    from openwater.data.samples import DecodedSamples
    from openwater.datasets import folder

    settings = resolve_config(Configs().compose("train", [f"experiment={experiment}"])[0])
    split, size, working_size = folder(data).split("train"), settings["image_size"], settings["working_size"]
    source, cropper = DecodedSamples(split, size), None
    if working_size:
        crops = build(settings["crops"])
        source = DecodedSamples(split, crops.stored_side(working_size), packed=True)
        cropper = crops.for_split(split, working_size)
    os.environ["OPENWATER_CACHE"] = tempfile.mkdtemp(dir=".")  # an empty one, so that the budget decides
    samples = cache_frames(
        source, 2 * bytes_to_build(source) / 1e9 if compressed else settings["cache_budget_gb"]
    )
    batches = TrainingBatches(samples, build(settings["augmentation"]), size, 200, 0, cropper)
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


def boxes(weights: str, sources: list[str]) -> list[list[list[float]]]:
    found = map(openwater.load(weights, device="cpu"), sources)
    return [
        [[*box, label] for box, label in zip(one.boxes.tolist(), one.labels.tolist(), strict=True)]
        for one in found
    ]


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
    openwater.keep_freed_memory()  # as the command line does
    serve(
        *(run, train, validation, peak_memory, index, ceiling, parts, loader),
        *(layers, boxes, export, predict, latency, command, stream),
    )
