"""Ultralytics' side, run in its own environment and through its documented interface alone."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import yaml
from ultralytics import YOLO

from benchmarks.timing import LATENCY_CALLS, LOADER_SAMPLES, MIN_SCORE, rates, serve

CORES = int(os.environ["OMP_NUM_THREADS"])
FRAME = (384, 640)  # its tightest input for a 16:9 frame


def _trainer_settings(data: str, device: str) -> dict[str, Any]:
    """The papers' recipe after its warm-up, with the peer's fastest settings for it."""
    recipe = {"batch": 8, "nbs": 64, "imgsz": 640, "optimizer": "SGD", "warmup_epochs": 0, "close_mosaic": 0}
    speed = {"cache": "ram", "workers": CORES, "deterministic": False, "plots": False, "val": False}
    return (
        recipe
        | speed
        | {"data": f"{data}/data.yaml", "device": device, "pretrained": False, "project": str(Path.cwd())}
    )


def _times_of(model: YOLO, event: str) -> list[float]:
    marks: list[float] = []
    model.add_callback(event, lambda _: marks.append(time.time()))
    return marks


def _train(model: YOLO, data: str, device: str, precision: str, **settings: Any) -> Any:
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(CORES))  # it would take one
    return model.train(**_trainer_settings(data, device) | settings, amp=precision != "fp32")


def train(epochs: int, **settings: Any) -> dict[str, Any]:
    """Stops as the last of the `epochs` starts, as our side does."""
    model = YOLO("yolo11n.yaml")
    marks = _times_of(model, "on_train_epoch_start")

    def stop(_: Any) -> None:
        if len(marks) == epochs:
            raise InterruptedError

    model.add_callback("on_train_epoch_start", stop)
    with suppress(InterruptedError):
        _train(model, epochs=epochs, **settings)
    return {"epoch_starts": marks}


def run(**settings: Any) -> None:
    _train(YOLO("yolo11n.yaml"), warmup_epochs=3, close_mosaic=10, val=True, channels_last=True, **settings)


def validation(weights: str, **settings: Any) -> dict[str, Any]:
    model = YOLO(weights)
    starts, ends = _times_of(model, "on_train_epoch_end"), _times_of(model, "on_val_end")
    metrics = _train(model, val=True, pretrained=True, lr0=1e-9, channels_last=True, **settings)
    # One more validation follows the training.
    return {
        "seconds": [end - start for start, end in zip(starts, ends, strict=False)],
        "mAP50": metrics.box.map50,
    }


def loader(data: str) -> list[float]:
    model, measured = YOLO("yolo11n.yaml"), []

    def measure(trainer: Any) -> None:
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        samples = trainer.train_loader.dataset
        measured.extend(rates(lambda: (samples[n % len(samples)] for n in range(LOADER_SAMPLES))))
        raise InterruptedError

    model.add_callback("on_train_start", measure)
    try:
        model.train(**_trainer_settings(data, "cpu"), epochs=2)
    except InterruptedError:
        return measured
    raise RuntimeError("The peer never started training.")


def adopt(layers: str, classes: list[str], weights: str) -> None:
    """Gives the peer's YOLO11n our trained weights, so that both sides have the same boxes to suppress."""
    model = YOLO("yolo11n.yaml")
    network = type(model.model)("yolo11n.yaml", nc=len(classes), verbose=False).eval()
    network.names = dict(enumerate(classes))
    waiting = defaultdict(list)
    for state in torch.load(layers):
        waiting[state["weight"].shape, len(state)].append(state)

    def take(layer: torch.nn.Module, inputs: Any) -> None:
        if states := waiting[layer.weight.shape, len(layer.state_dict())]:
            layer.load_state_dict(states.pop(0))

    leaves = [
        layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.BatchNorm2d)
    ]
    hooks = [layer.register_forward_pre_hook(take) for layer in leaves]
    network(torch.zeros(1, 3, 64, 64))
    for hook in hooks:
        hook.remove()
    # Some of its releases drop this activation, which the papers' network has.
    next(layer for layer in network.modules() if type(layer).__name__ == "SPPF").cv1.act = torch.nn.SiLU()
    model.model = network
    model.ckpt = {}
    model.save(weights)


def _letterboxed(picture: np.ndarray) -> np.ndarray:
    """A deep random network that has never seen grey padding saturates on it, and amplifies any rounding."""
    zoom = FRAME[1] / max(picture.shape)
    small = cv2.resize(picture, None, fx=zoom, fy=zoom)
    spare = [FRAME[1] - side for side in small.shape[:2]]
    return np.pad(small, [*((own // 2, own - own // 2) for own in spare), (0, 0)], constant_values=114)


@torch.no_grad()
def randomise(name: str, sources: list[str], weights: str) -> None:
    """Saves a model of one class that finds some dozens of things in these pictures."""
    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    network = type(model.model)(f"{name}.yaml", nc=1, verbose=False).train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.2, 0.5)  # larger gains would make the network chaotic
            layer.bias.uniform_(-0.3, 0.3)
            layer.momentum = 1.0
    pictures = [_letterboxed(cv2.imread(source, cv2.IMREAD_COLOR_RGB)) for source in sources]
    images = torch.stack([torch.from_numpy(one) for one in pictures]).permute(0, 3, 1, 2) / 255
    network(images)  # the statistics become those of the pictures
    last = [branch[-1] for branch in network.model[-1].cv3]
    for layer in last:
        layer.bias.zero_()
    scores = network.eval()(images)[0][:, 4].flatten()
    for layer in last:
        layer.bias += torch.tensor(MIN_SCORE).logit() - scores.topk(50).values[-1].logit()
    model.model, model.ckpt = network, {}
    model.save(weights)


def boxes(weights: str, sources: list[str]) -> list[list[list[float]]]:
    """With its defaults, but for its limit of 300 boxes."""
    model = YOLO(weights)
    results = (model.predict(source, device="cpu", max_det=10_000, verbose=False)[0] for source in sources)
    return [result.boxes.data[:, [0, 1, 2, 3, 5]].tolist() for result in results]


def export(weights: str, runtime: str, frame: tuple[int, int] = FRAME) -> str:
    """OpenVINO's model is converted from ONNX: the peer's own way needs a tracer that torch has dropped."""
    model = YOLO(weights)
    path = str(model.export(format="onnx", imgsz=frame))
    if runtime == "onnx":
        return path
    import openvino

    folder = Path(f"{Path(path).stem}_openvino_model")
    openvino.save_model(openvino.convert_model(path), folder / "model.xml", compress_to_fp16=False)
    description = {"task": "detect", "stride": 32, "batch": 1, "imgsz": list(frame), "names": model.names}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(description))
    return str(folder)


def predict(model: str, source: str, device: str, batch: int) -> dict[str, Any]:
    detector, counts = YOLO(model, task="detect"), []
    detector.add_callback("on_predict_start", lambda _: torch.set_num_threads(CORES))

    def work() -> list[int]:
        options = {"imgsz": FRAME, "conf": MIN_SCORE, "device": device, "batch": batch, "verbose": False}
        counts[:] = [len(result.boxes) for result in detector.predict(source, stream=True, **options)]
        return counts

    return {"rates": rates(work), "detections": sum(counts)}


def latency(model: str, source: str, device: str) -> list[float]:
    detector, image = YOLO(model), cv2.imread(source)
    options = {"imgsz": FRAME, "conf": MIN_SCORE, "device": device, "verbose": False}
    return rates(lambda: (detector.predict(image, **options) for _ in range(LATENCY_CALLS)))


if __name__ == "__main__":
    serve(train, run, validation, loader, adopt, randomise, boxes, export, predict, latency)
