"""The `profile` command."""

import json
import logging
from pathlib import Path
from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Profile
from openwater.config.commands import ProfileSettings, read_model_settings, refuse_unused
from openwater.config.invocation import ConfigDirs
from openwater.config.train import MODEL_GROUPS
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

PAPERS_SIZE = 640


def profile(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Profile:
    """Counts a model's parameters and FLOPs, and times it, in all and part by part.

    The model is `weights`, or an untrained one chosen as for `train`. `ProfileSettings` has every key.

        openwater.profile(experiment="mfef_full", speed=False).gflops
    """
    with invoked("profile", overrides, config_dir, keys) as invocation:
        settings = read_model_settings(ProfileSettings, invocation)
        if settings.weights:
            reason = "cannot change weights=, which brings its own architecture and classes"
            refuse_unused(invocation, [*MODEL_GROUPS, "num_classes"], reason)
        else:
            refuse_unused(invocation, ["views"], "is for weights=, and an untrained model takes one input")
        with restoring_libraries():
            folder = _write_profile(settings)
    return Profile(folder, read_result(folder))


def _write_profile(settings: ProfileSettings) -> Path:
    from openwater.experiments.runs.identity import digest
    from openwater.hardware import has_device_to_itself
    from openwater.inference.loading import open_model
    from openwater.inference.runtime_profile import model_layers, model_profile, untrained_model
    from openwater.inference.runtimes import model_file

    if settings.weights:
        file = model_file(settings.weights)
        name, identity = name_of(file), content_digest(file)
        runtime = open_model(file, **settings.model_options())
    else:
        name, identity = "model", ""
        runtime = untrained_model(
            settings.architecture,
            settings.num_classes,
            settings.image_size or PAPERS_SIZE,
            str(settings.device),
            settings.precision,
            settings.cuda_graph,
        )
    card = json.loads(runtime.card.to_json())
    del card["frame_side"]  # it changes no figure here, and the requests of 0.1.0 are without it
    request = digest(["profile", identity, json.dumps(card), runtime.description])
    folder = output_folder(settings.output, OUTPUTS / "profile", name, request)
    check_free(folder, [], request)

    figures = model_profile(runtime, timed=settings.speed, by_part=True)
    if settings.layers:
        figures["layers"] = model_layers(runtime, None if settings.layers is True else settings.layers)
    if settings.speed and not has_device_to_itself(runtime.device):
        log.warning("A run is training on this device, so these times are too long.")
        figures["timed_on"] += ", while a run was training"
    with staged_output(folder) as stage:
        write_result(stage, {"name": name, "request": request, "profile": figures})
    return folder
