"""The `export` command."""

import logging
from pathlib import Path
from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Export
from openwater.config.commands import ExportSettings, read_settings, refuse_unused
from openwater.config.invocation import ConfigDirs, Invocation
from openwater.errors import OpenwaterError
from openwater.outputs import (
    OUTPUTS,
    check_free,
    content_digest,
    name_of,
    output_folder,
    read_result,
    staged_output,
    write_result,
)

log = logging.getLogger(__name__)


def export(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Export:
    """Writes `weights` as an ONNX or OpenVINO model, once that has been run and compared with them.

    `ExportSettings` has every key.

        predictor = openwater.load(openwater.export(weights="runs/RUN", format="openvino").path)
    """
    with invoked("export", overrides, config_dir, keys) as invocation:
        settings = read_settings(ExportSettings, invocation)
        if settings.precision != "int8":
            refuse_unused(invocation, ["calibration_images"], "is only read for precision=int8")
        with restoring_libraries():
            path = _write_export(settings, invocation)
    return Export(path, read_result(path.parent))


def _write_export(settings: ExportSettings, invocation: Invocation) -> Path:
    from openwater.building import build
    from openwater.data.classes import map_classes, without_idle_class_keys
    from openwater.experiments.runs.identity import digest
    from openwater.inference.class_mapping import with_mapped_head
    from openwater.inference.export.int8 import check_calibration_data, quantize
    from openwater.inference.export.onnx_export import OPSET
    from openwater.inference.export.writing import FILES, make_export_card, settle_precision, write_verified
    from openwater.inference.loading import open_model
    from openwater.inference.runtimes import TorchRuntime, model_file
    from openwater.inference.second_look_tuning import tune_second_look

    kind, precision = settings.format, settle_precision(settings.format, settings.precision)
    file = model_file(settings.given_weights)
    original = open_model(
        settings.given_weights,
        trust=settings.trust,
        recall=settings.recall,
        image_size=settings.image_size,
        views=settings.views,
        device=str(settings.device),
        to_predict=True,
    )
    if not isinstance(original, TorchRuntime):
        raise OpenwaterError(f"{file} is an export already. Give the .safetensors weights that it came from.")
    mapped = map_classes(original.card.classes, settings.classes)
    if settings.classes:
        original = with_mapped_head(original, mapped)
    tuning, is_data_given = None, any(key.partition(".")[0] == "data" for key in invocation.given_keys)
    if original.card.views.second_look and settings.views.get("first_pass") is None and is_data_given:
        validation = build(settings.data)
        tuning = tune_second_look(original, validation.split("val"), validation.detection_cap)
        original.card = tuning.card
    elif precision != "int8":
        refuse_unused(invocation, ["data"], "is only read for precision=int8, or to tune a second look")
    card = make_export_card(original, precision, settings.frame_size, settings.threshold, settings.recall)
    dataset, calibration = None, None
    if precision == "int8":
        dataset = build(settings.data)
        check_calibration_data(dataset, original)
        data = without_idle_class_keys(settings.data)
        calibration = [data, settings.calibration_images, dataset.split("train").fingerprint()]

    asked = ["export", content_digest(file), kind, card.to_metadata(), calibration]
    request = digest([*asked, mapped.targets] if settings.classes else asked)
    folder = output_folder(settings.output, OUTPUTS / "export", name_of(file), kind, precision, request)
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
    if tuning:
        result["second_look"] = tuning.figures
    with staged_output(folder) as stage:
        path = stage / FILES[kind][0]
        result["verification"] = write_verified(original, card, path, settings.trust)
        if dataset:
            result["int8"] = quantize(path, card, dataset, settings.calibration_images, settings.trust)
        write_result(stage, result)
    return folder / path.name
