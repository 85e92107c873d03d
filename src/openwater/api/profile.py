"""The `profile` command: the size, cost and speed of a model, in all and part by part."""

import logging
from typing import Any

from openwater.api.open_model import open_model
from openwater.config.composing import Configs, resolve_config
from openwater.config.train import check_image_size
from openwater.console import print_table
from openwater.data.views import LARGEST_INPUT, check_input_side
from openwater.errors import OpenwaterError, check_count
from openwater.evaluation.part_hooks import part_paths
from openwater.evaluation.profiling import measure_size, size_of_parts, time_network, time_parts
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.result import write_result
from openwater.hardware import choose_device, has_device_to_itself
from openwater.inference.runtimes import ExportedRuntime, Runtime, TorchRuntime, model_file
from openwater.inference.weights import ModelCard, without_downloads
from openwater.memory import keep_freed_memory
from openwater.models.build import PARTS, build_detector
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

PAPERS_SIZE = 640
COLUMNS = {
    "params": ("Parameters", ","),
    "params_fused": ("Fused", ","),
    "gflops": ("GFLOPs", ".2f"),
    "ms": ("ms", ".2f"),
}


def profile(settings: dict[str, Any]) -> None:
    if settings["weights"]:
        file = model_file(given_path(settings, "weights"))
        name, identity, runtime = name_of(file), content_digest(file), _stored(settings)
    else:
        name, identity, runtime = "model", "", untrained_model(settings)
    request = digest(["profile", identity, runtime.card.to_json(), runtime.description])
    folder = output_folder(settings["output"], OUTPUTS / "profile", name, request)
    check_free(folder, [], request)

    figures = model_profile(runtime, timed=settings["speed"], by_part=True)
    if settings["speed"] and not has_device_to_itself(runtime.device):
        log.warning("A run is training on this device, so these times are too long.")
        figures["timed_on"] += ", while a run was training"
    with staged_output(folder) as stage:
        write_result(stage, {"name": name, "request": request, "profile": figures})

    whole = figures | {"ms": figures["fps"] and 1000 / figures["fps"]}
    print_table(f"At {figures['image_size']} px", COLUMNS, figures["parts"] | {"all": whole})
    if figures["fps"]:
        batched = (
            f", {figures['ms_per_image']:.2f} ms per image in batches" if figures["ms_per_image"] else ""
        )
        log.info(f"{figures['fps']:.1f} FPS at batch 1{batched} ({figures['timed_on']})")
    log.info(f"Written to {folder}")


def model_profile(runtime: Runtime, timed: bool, by_part: bool = False) -> dict[str, Any]:
    """A result's "profile". An export's counts are those of its original, and its times are its own."""
    side = _profiled_side(runtime.card)
    if isinstance(runtime, ExportedRuntime):
        figures = dict(runtime.export.profile)
        side = figures["image_size"]
    else:
        assert isinstance(runtime, TorchRuntime)
        figures = measure_size(runtime.detector, side) | (
            {"parts": _parts(runtime, timed)} if by_part else {}
        )
    if not timed:
        return figures | {"fps": None, "ms_per_image": None}
    size = runtime.input_size or (side, side)
    return figures | time_network(runtime, size, runtime.device, runtime.description, not runtime.input_size)


def _profiled_side(card: ModelCard) -> int:
    """A tile, where the frame is larger than any input may be."""
    return card.views.tile if card.views.tile and card.image_size > LARGEST_INPUT else card.image_size


def _stored(settings: dict[str, Any]) -> Runtime:
    defaults = resolve_config(Configs().compose("profile", [])[0])
    if any(settings[key] != defaults[key] for key in (*PARTS, "num_classes")):
        raise OpenwaterError("weights= brings its own architecture and classes. Leave out the model's keys.")
    return open_model(settings)


def untrained_model(settings: dict[str, Any]) -> Runtime:
    size = PAPERS_SIZE if settings["image_size"] is None else settings["image_size"]
    check_image_size(size)
    check_input_side("image_size", size)
    check_count("num_classes", settings["num_classes"], 1)
    card = ModelCard(
        {part: settings[part] for part in PARTS}, tuple(map(str, range(settings["num_classes"]))), size
    )
    # Counting needs no pretrained weights.
    detector = build_detector(without_downloads(card.architecture), len(card.classes))
    device = choose_device(settings["device"])
    keep_freed_memory()
    return TorchRuntime(detector, card, device, settings["precision"], settings["cuda_graph"])


def _parts(runtime: TorchRuntime, timed: bool) -> dict[str, dict[str, Any]]:
    architecture, size = runtime.card.architecture, _profiled_side(runtime.card)
    paths = part_paths(runtime.detector, architecture)
    times = time_parts(runtime.network, paths, size, runtime.device) if timed else {}
    sizes = size_of_parts(runtime.detector, architecture, size)
    return {part: figures | {"ms": times.get(part)} for part, figures in sizes.items()}
