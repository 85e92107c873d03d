"""The `export` command: an ONNX or OpenVINO model that has been run and compared with its original."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from openwater.api.open_model import open_model
from openwater.api.profile import model_profile
from openwater.data.images import MAX_PIXELS, read_image
from openwater.datasets import synthetic
from openwater.errors import OpenwaterError
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.result import write_result
from openwater.extras import require
from openwater.files import write_file
from openwater.hardware import PRECISIONS
from openwater.inference.calibration import taking_whole
from openwater.inference.export import openvino_export
from openwater.inference.export.int8 import calibration_data, quantize, show_change
from openwater.inference.export.onnx_export import OPSET, to_onnx
from openwater.inference.export.verification import verify
from openwater.inference.export_card import ExportCard
from openwater.inference.loading import settle_thresholds
from openwater.inference.runtimes import (
    ONNX_MODEL,
    OPENVINO_MODEL,
    TorchRuntime,
    model_file,
    open_runtime,
)
from openwater.models.deployed import Network
from openwater.outputs import (
    OUTPUTS,
    check_free,
    content_digest,
    given_path,
    name_of,
    output_folder,
    staged_output,
)

log = logging.getLogger(__name__)

FORMAT_PRECISIONS = {"onnx": ("fp32", "fp16"), "openvino": ("fp32", "fp16", "int8")}
FILES = {"onnx": (ONNX_MODEL,), "openvino": (OPENVINO_MODEL, "model.bin")}
LIBRARIES = {"onnx": "onnxruntime", "openvino": "openvino"}
PROBES = 3


def export(settings: dict[str, Any]) -> None:
    kind, precision = _format(settings)
    file = model_file(given_path(settings, "weights"))
    original = open_model(settings | {"precision": None, "cuda_graph": False})
    if not isinstance(original, TorchRuntime):
        raise OpenwaterError(f"{file} is an export already. Give the .safetensors weights that it came from.")
    card = _export_card(original, settings, precision)
    dataset = calibration_data(settings, original) if precision == "int8" else None

    data = dataset and [
        settings["data"],
        settings["calibration_images"],
        dataset.split("train").fingerprint(),
    ]
    request = digest(["export", content_digest(file), kind, card.to_metadata(), data])
    folder = output_folder(settings["output"], OUTPUTS / "export", name_of(file), kind, precision, request)
    if dataset:
        dataset.check_output(folder)
    check_free(folder, FILES[kind], request)

    log.info(f"Exporting {file}")
    result = {
        "name": name_of(file),
        "request": request,
        "source": str(file.resolve()),
        "profile": card.profile,
    }
    result["export"] = {"format": kind, "precision": precision, "opset": OPSET, "input_size": card.input_size}
    with staged_output(folder) as stage:
        path = stage / FILES[kind][0]
        _write_floating(original, replace(card, precision="fp32") if dataset else card, path)
        scenes = synthetic(train_images=1, val_images=PROBES).split("val").frames
        frames = [read_image(frame.path) for frame in scenes]
        checked = "fp32" if dataset else precision
        result["verification"] = verify(original, open_runtime(path, settings["trust"]), frames, checked)
        if dataset:
            result["int8"] = quantize(path, card, dataset, settings)
        write_result(stage, result)
    _show(result)
    log.info(f"Written to {folder / path.name}")


def _format(settings: dict[str, Any]) -> tuple[str, str]:
    kind, precision = str(settings["format"]), str(settings["precision"])
    precision = PRECISIONS.get(precision, precision)
    if kind not in FORMAT_PRECISIONS:
        raise OpenwaterError(f"format is {' or '.join(FORMAT_PRECISIONS)}, not {kind}.")
    if precision not in FORMAT_PRECISIONS[kind]:
        choices = "; ".join(f"{name} has {', '.join(own)}" for name, own in FORMAT_PRECISIONS.items())
        raise OpenwaterError(f"There is no precision {precision} for format={kind}: {choices}.")
    require(LIBRARIES[kind])
    return kind, precision


def _export_card(original: TorchRuntime, settings: dict[str, Any], precision: str) -> ExportCard:
    card, input_size = original.card, None
    if settings["threshold"] is not None or settings["recall"] is not None:
        card = replace(card, thresholds=settle_thresholds(card, settings["threshold"], settings["recall"]))
    if settings["frame_size"] is not None:
        frame = _frame_size(settings["frame_size"])
        input_size = card.views.input_size(frame, card.image_size)
        if original.size_is_given:
            card = taking_whole(card, [frame])
    channels: Any = original.detector.neck.channels
    return ExportCard(
        card, precision, input_size, channels, model_profile(original, timed=False, by_part=True)
    )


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


def _show(result: dict[str, Any]) -> None:
    subject = "Before INT8, it" if "int8" in result else "It"
    differences = (
        "{box_pixels:.2g} px and {box_ratio:.2%} in any box, and {score_ratio:.3%} in any score".format(
            **result["verification"]
        )
    )
    log.info(f"{subject} is within {differences} of the original.")
    if figures := result.get("int8"):
        show_change(figures)
