"""Writing an ONNX or OpenVINO model that has been run and compared with its original."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from openwater.data.images import MAX_PIXELS, read_image
from openwater.datasets import synthetic
from openwater.errors import OpenwaterError
from openwater.extras import require
from openwater.files import write_file
from openwater.hardware import PRECISIONS
from openwater.inference.calibration import taking_whole
from openwater.inference.export import openvino_export
from openwater.inference.export.onnx_export import to_onnx
from openwater.inference.export.verification import verify
from openwater.inference.export_card import ExportCard
from openwater.inference.loading import Threshold, settle_thresholds
from openwater.inference.runtime_profile import model_profile
from openwater.inference.runtimes import (
    ONNX_MODEL,
    OPENVINO_MODEL,
    TorchRuntime,
    open_runtime,
)
from openwater.models.deployed import Network

FORMAT_PRECISIONS = {"onnx": ("fp32", "fp16"), "openvino": ("fp32", "fp16", "int8")}
FILES = {"onnx": (ONNX_MODEL,), "openvino": (OPENVINO_MODEL, "model.bin")}
LIBRARIES = {"onnx": "onnxruntime", "openvino": "openvino"}
PROBES = 3


def settle_precision(kind: str, precision: str) -> str:
    """Its one spelling, if this format has it and the format's library is installed."""
    precision = PRECISIONS.get(precision, precision)
    if precision not in FORMAT_PRECISIONS[kind]:
        choices = "; ".join(f"{name} has {', '.join(own)}" for name, own in FORMAT_PRECISIONS.items())
        raise OpenwaterError(f"There is no precision {precision} for format={kind}: {choices}.")
    require(LIBRARIES[kind])
    return precision


def make_export_card(
    original: TorchRuntime, precision: str, frame_size: str | None, threshold: Threshold, recall: float | None
) -> ExportCard:
    card, input_size = original.card, None
    if threshold is not None or recall is not None:
        card = replace(card, thresholds=settle_thresholds(card, threshold, recall))
    if frame_size is not None:
        frame = _frame_size(frame_size)
        input_size = card.views.input_size(frame, card.image_size)
        if original.size_is_given:
            card = taking_whole(card, [frame])
    channels: Any = original.detector.neck.channels
    return ExportCard(
        card, precision, input_size, channels, model_profile(original, timed=False, by_part=True)
    )


def write_verified(
    original: TorchRuntime, card: ExportCard, path: Path, trust: Collection[str]
) -> dict[str, Any]:
    """Returns how far it is from the original. For INT8 it writes the fp32 model that is then quantised."""
    if card.precision == "int8":
        card = replace(card, precision="fp32")
    _write_floating(original, card, path)
    scenes = synthetic(train_images=1, val_images=PROBES).split("val").frames
    frames = [read_image(frame.path) for frame in scenes]
    return verify(original, open_runtime(path, trust), frames, card.precision)


def _frame_size(text: object) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d{0,8})[x×]([1-9]\d{0,8})", str(text))):
        raise OpenwaterError(f"frame_size is WIDTHxHEIGHT, such as 1920x1080, not {text}.")
    width, height = int(sides[1]), int(sides[2])
    if width * height > MAX_PIXELS:
        raise OpenwaterError(f"frame_size is at most {MAX_PIXELS // 10**6} megapixels, not {text}.")
    return width, height


def _write_floating(original: TorchRuntime, card: ExportCard, path: Path) -> None:
    if path.name == ONNX_MODEL:
        graph = to_onnx(Network(original.detector, card.precision), card.input_size)
        require("onnx").helper.set_model_props(graph, card.to_metadata())
        write_file(path, graph.SerializeToString())
    else:
        model = openvino_export.from_onnx(to_onnx(Network(original.detector), card.input_size))
        openvino_export.save(model, card.to_metadata(), path, halve_weights=card.precision == "fp16")
